global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files: [alerts.yml]

# Nobody is paged until you name an Alertmanager:
# alerting:
#   alertmanagers:
#     - static_configs: [{ targets: ["alertmanager:9093"] }]

scrape_configs:
  - job_name: twinsign
    static_configs:
      - targets: ["party:7410"]
