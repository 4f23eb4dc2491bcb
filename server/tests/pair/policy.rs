//! The rules that need no history. P1 has none, so P2 alone decides.

use tonic::Code;
use twinsign_client::{HashFunction, Item, KeyInfo, KeyKind, Payload, new_request_id};

use crate::harness::cards::{Card, enrol, new_client};
use crate::harness::payments::*;
use crate::harness::wallet::{self, Wallet};
use crate::harness::*;

struct Judged {
    pair: Pair,
    key: KeyInfo,
}

impl Judged {
    async fn start() -> Self {
        let pair = Pair::start().await;
        Self { key: pair.create("key", KeyKind::Hashes).await, pair }
    }

    async fn by(&self, rules: &str) {
        self.pair.p2.set_policy(rules);
        self.pair.reload().await;
    }

    async fn allows(&self, item: Item) {
        submit(&self.pair.client(), &self.key, item).await.unwrap();
    }

    async fn refuses(&self, item: Item, rule: &str) {
        let cause =
            format!("the policy of p2 for client client refuses, by rule policies[0].{rule}");
        assert_refused(
            submit(&self.pair.client(), &self.key, item).await,
            Code::PermissionDenied,
            &cause,
        );
    }
}

fn psbt(psbt: &bitcoin::Psbt) -> Item {
    Payload::Psbt(psbt.serialize()).into()
}

#[tokio::test]
async fn each_rule_refuses_by_its_name_and_is_audited() {
    let judged = Judged::start().await;
    judged.by("kinds = ['ethereum_transaction']\npaths = ['m/1']").await;
    judged.allows(transfer(1).at("m/1/5".parse().unwrap())).await;
    judged.refuses(transfer(1).at("m/10".parse().unwrap()), "paths").await;
    judged.refuses(transfer(1), "paths").await;
    judged.refuses(Item::hash([1; 32]).at("m/1".parse().unwrap()), "kinds").await;

    judged.by("chains = [10, 'bitcoin']").await;
    judged.refuses(transfer(1), "chains: chain 1 is not listed").await;

    judged.by(&format!("recipients = ['{FRIEND}']")).await;
    judged.allows(transfer(1)).await;
    judged.allows(token_transfer(TOKEN, FRIEND, 1)).await;
    judged.refuses(call(TOKEN, 1, ""), "recipients").await;
    judged.refuses(token_transfer(FRIEND, TOKEN, 1), "recipients").await;

    judged.by(&format!("limits = [{{ chain = 1, max_value = 100 }}, {{ chain = 1, token = '{TOKEN}', max_value = 7 }}]")).await;
    judged.allows(transfer(90)).await;
    judged.refuses(transfer(91), "limits[0].max_value: 101").await;
    judged.allows(token_transfer(TOKEN, FRIEND, 7)).await;
    judged.refuses(token_transfer(TOKEN, FRIEND, 8), "limits[1].max_value").await;
    judged.refuses(token_transfer(FRIEND, FRIEND, 1), "limits: it spends token").await;

    judged.by(&format!("limits = [{{ chain = 1, max_fee = 10 }}, {{ chain = 1, token = '{TOKEN}', max_value = 7 }}]")).await;
    judged.allows(token_transfer(TOKEN, FRIEND, 7)).await;
    judged.refuses(transfer(1), "limits: it spends the coin of chain 1").await;

    judged.by("limits = [{ chain = 1, max_fee = 9 }]").await;
    judged.refuses(transfer(0), "limits[0].max_fee").await;

    let log = serde_json::to_string(&judged.pair.audit("p2").await).unwrap();
    assert!(log.contains("by rule policies[0].paths") && log.contains("\"digests\""), "{log}");
}

#[tokio::test]
async fn nothing_slips_past_a_cap_by_being_opaque() {
    let judged = Judged::start().await;
    judged
        .by("limits = [{ chain = 1, max_value = 100 }, { chain = 'bitcoin', max_value = '1 btc' }]")
        .await;
    let typed = r#"{"types":{"A":[]},"primaryType":"A","domain":{"chainId":1},"message":{}}"#;
    let mut unproven =
        Wallet::new(&judged.key.derive(&Default::default()).unwrap().xpub().unwrap()).payment(1);
    unproven.inputs[0].non_witness_utxo = None;
    for item in [
        Item::hash([1; 32]),
        Item::message(HashFunction::Keccak256, "an encoded transaction"),
        Payload::EthereumMessage("hello".into()).into(),
        Payload::EthereumTypedData(typed.into()).into(),
        call(TOKEN, 0, "095ea7b3"),
        call("", 0, "6000"),
        psbt(&unproven),
    ] {
        judged.refuses(item, "limits: it cannot be evaluated").await;
    }
    let mixed = vec![transfer(1), Item::hash([1; 32])];
    let signed = judged.pair.client().sign_items(&judged.key.name, mixed, new_request_id()).await;
    assert_refused(signed, Code::PermissionDenied, "cannot be evaluated");
}

#[tokio::test]
async fn change_is_free_only_where_this_client_could_spend_it() {
    let judged = Judged::start().await;
    let wallet = Wallet::new(&judged.key.derive(&Default::default()).unwrap().xpub().unwrap());
    let rules = format!(
        "recipients = ['{}']\nlimits = [{{ chain = 'bitcoin', max_value = 5000, max_fee = 1000 }}]",
        wallet::STRANGER
    );
    judged.by(&rules).await;
    judged.allows(psbt(&wallet.payment(5000))).await;
    judged.refuses(psbt(&wallet.payment(5001)), "limits[0].max_value").await;
    let mut all_to_the_miner = wallet.payment(1);
    all_to_the_miner.unsigned_tx.output[1].value = bitcoin::Amount::ZERO;
    judged.refuses(psbt(&all_to_the_miner), "limits[0].max_fee").await;

    judged.by(&format!("paths = ['m/0']\n{rules}")).await;
    judged.refuses(psbt(&wallet.payment(5000)), "recipients").await;
}

#[tokio::test]
async fn a_bad_policy_leaves_the_old_one_and_status_shows_the_difference() {
    let judged = Judged::start().await;
    judged.by("limits = [{ chain = 1, max_value = 100 }]").await;
    judged.pair.p2.set_policy("limits = [{ chain = 1, max_value = '1,000 ether' }]");
    assert_failed(&judged.pair.p2.run(&["reload"]).await, "whole number");
    judged.allows(transfer(90)).await;
    judged.refuses(transfer(91), "limits[0].max_value").await;
    let status = judged.pair.cli(&["status"], b"").await;
    assert!(String::from_utf8_lossy(&status.stdout).contains("under policies"));
}

#[tokio::test]
async fn enrolling_and_revoking_leave_a_policy_with_its_client() {
    let pair = Pair::init();
    let dir = pair.dir.path();
    pair.p2.set_policy("kinds = []");
    let counts =
        || pair.p2.config().clients.iter().map(|client| client.policies.len()).collect::<Vec<_>>();
    enrol(dir, &new_client(dir, "another"), "sign");
    let grant = ["--keys", "*", "--operations", "sign"];
    succeeded(Card::of(&dir.join("client")).give(&pair.p2.dir, &["client", "add"], &grant));
    assert_eq!(counts(), [1, 0]);
    succeeded(pair.p2.run(&["client", "remove", "client"]).await);
    assert_eq!(counts(), [0]);
}
