"""The dashboard and the alert rules, against a real Prometheus that scrapes a real daemon."""

import json
import re
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

from hosts import DEPLOY, until

MONITORING = DEPLOY / "monitoring"


def ask(host, endpoint, **parameters):
    url = f"http://127.0.0.1:{host.prometheus_port}/api/v1/{endpoint}?{urlencode(parameters)}"
    with build_opener(ProxyHandler({})).open(url) as response:
        return json.load(response)["data"]


def values(host, query):
    samples = ask(host, "query", query=query)["result"]
    return [each["value"][1] for each in samples if each["value"][1] != "NaN"]


def test_every_dashboard_query_gives_a_number(pair, load):
    panels = json.loads((MONITORING / "grafana/dashboard.json").read_text())["panels"]
    targets = [target for panel in panels for target in panel["targets"]]
    assert len(targets) >= len(panels) > 0
    for target in targets:
        query = target["expr"].replace("$__rate_interval", "20s")
        until(f"{query} gives a number", lambda query=query: values(pair.p1, query))
        labels = ask(pair.p1, "query", query=query)["result"][0]["metric"]
        assert set(re.findall(r"{{(\w+)}}", target["legendFormat"])) <= set(labels)


def test_every_alert_reads_real_metrics_has_a_test_and_links_to_the_runbook(pair):
    until("a scrape succeeds", lambda: values(pair.p1, "twinsign_ready"))
    [group] = ask(pair.p1, "rules")["groups"]
    runbook, tests = (DEPLOY.parent / "docs/runbook.md"), (DEPLOY / "tests/alerts.yml")
    headings = re.findall(r"^## (.*)", runbook.read_text().lower(), re.MULTILINE)
    for rule in group["rules"]:
        assert f'alertname="{rule["name"]}"' in tests.read_text()
        assert rule["annotations"]["runbook"].split("#")[1].replace("-", " ") in headings
        for selector in re.findall(r"\b(?:twinsign_\w+|up)(?:{.*?})?", rule["query"]):
            assert values(pair.p1, selector), f"{rule['name']} reads {selector}"


def test_a_freeze_raises_its_alert(pair):
    frozen = 'ALERTS{alertname="TwinsignPeerFrozen", alertstate="firing"}'
    assert not values(pair.p1, frozen)
    pair.p1.compose("exec", "-T", "party", "twinsignd", "freeze", "peer.p2")
    until("the alert fires", lambda: values(pair.p1, frozen))
    pair.p1.compose("exec", "-T", "party", "twinsignd", "unfreeze", "peer.p2")
    until("the alert ends", lambda: not values(pair.p1, frozen))
