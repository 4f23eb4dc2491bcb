# For `promtool test rules`. Each rule sees a faulty instance, and a healthy one that must stay quiet.
rule_files: [../monitoring/alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - { series: 'up{instance="faulty",job="twinsign"}', values: 0x30 }
      - { series: 'up{instance="healthy",job="twinsign"}', values: 1x30 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="TwinsignDown", alertstate="firing"})
        eval_time: 20m
        exp_samples: [{ labels: '{instance="faulty"}', value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'twinsign_link_up{instance="faulty",party="p1"}', values: 0x30 }
      - { series: 'twinsign_link_up{instance="healthy",party="p1"}', values: 1x19 0 1x10 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="TwinsignLinkDown", alertstate="firing"})
        eval_time: 20m
        exp_samples: [{ labels: '{instance="faulty"}', value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'twinsign_keys_out_of_step{instance="faulty",party="p1"}', values: 3x30 }
      - { series: 'twinsign_keys_out_of_step{instance="healthy",party="p1"}', values: 0x19 3 0x10 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="TwinsignKeysOutOfStep", alertstate="firing"})
        eval_time: 20m
        exp_samples: [{ labels: '{instance="faulty"}', value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'twinsign_freezes{instance="faulty",party="p1",scope="peer"}', values: 1x30 }
      - { series: 'twinsign_freezes{instance="healthy",party="p1",scope="peer"}', values: 0x30 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="TwinsignPeerFrozen", alertstate="firing"})
        eval_time: 20m
        exp_samples: [{ labels: '{instance="faulty"}', value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'twinsign_freezes{instance="faulty",party="p1",scope="key"}', values: 2x30 }
      - { series: 'twinsign_freezes{instance="healthy",party="p1",scope="key"}', values: 0x30 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="TwinsignFrozen", alertstate="firing"})
        eval_time: 20m
        exp_samples: [{ labels: '{instance="faulty"}', value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'twinsign_commit_failures_total{instance="faulty",party="p1"}', values: 0+1x30 }
      - { series: 'twinsign_commit_failures_total{instance="healthy",party="p1"}', values: 3x30 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="TwinsignCommitsFailing", alertstate="firing"})
        eval_time: 20m
        exp_samples: [{ labels: '{instance="faulty"}', value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'twinsign_calls_total{instance="faulty",party="p1",call="sign",code="OK"}', values: 0+90x30 }
      - { series: 'twinsign_calls_total{instance="faulty",party="p1",call="sign",code="UNAVAILABLE"}', values: 0+10x30 }
      - { series: 'twinsign_calls_total{instance="healthy",party="p1",call="sign",code="OK"}', values: 0+90x30 }
      - { series: 'twinsign_calls_total{instance="healthy",party="p1",call="sign",code="NOT_FOUND"}', values: 0+10x30 }
      - { series: 'twinsign_calls_total{instance="healthy",party="p1",call="sign",code="UNAVAILABLE"}', values: 0+1x30 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="TwinsignSigningFails", alertstate="firing"})
        eval_time: 20m
        exp_samples: [{ labels: '{instance="faulty"}', value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'twinsign_pool_waits_total{instance="faulty",party="p1"}', values: 0+50x30 }
      - { series: 'twinsign_calls_total{instance="faulty",party="p1",call="sign",code="OK"}', values: 0+100x30 }
      - { series: 'twinsign_pool_waits_total{instance="healthy",party="p1"}', values: 0+1x30 }
      - { series: 'twinsign_calls_total{instance="healthy",party="p1",call="sign",code="OK"}', values: 0+100x30 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="TwinsignPoolsEmpty", alertstate="firing"})
        eval_time: 20m
        exp_samples: [{ labels: '{instance="faulty"}', value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'twinsign_refill_failures_total{instance="faulty",party="p1"}', values: 0+1x30 }
      - { series: 'twinsign_refill_failures_total{instance="healthy",party="p1"}', values: 0x17 1x13 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="TwinsignRefillFailing", alertstate="firing"})
        eval_time: 20m
        exp_samples: [{ labels: '{instance="faulty"}', value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'twinsign_shed_calls_total{instance="faulty",party="p1"}', values: 0+5x30 }
      - { series: 'twinsign_shed_calls_total{instance="healthy",party="p1"}', values: 9x30 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="TwinsignShedding", alertstate="firing"})
        eval_time: 20m
        exp_samples: [{ labels: '{instance="faulty"}', value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'twinsign_keys_without_backup{instance="faulty",party="p1"}', values: 1x30 }
      - { series: 'twinsign_keys_without_backup{instance="healthy",party="p1"}', values: 0x30 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="TwinsignBackupMissing", alertstate="firing"})
        eval_time: 20m
        exp_samples: [{ labels: '{instance="faulty"}', value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'twinsign_disk_free_bytes{instance="faulty",party="p1",dir="data"}', values: 500000000x30 }
      - { series: 'twinsign_disk_free_bytes{instance="healthy",party="p1",dir="data"}', values: 2000000000x30 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="TwinsignDiskLow", alertstate="firing"})
        eval_time: 20m
        exp_samples: [{ labels: '{instance="faulty"}', value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'twinsign_disk_free_bytes{instance="faulty",party="p1",dir="data"}', values: 50000000000-200000000x30 }
      - { series: 'twinsign_disk_free_bytes{instance="healthy",party="p1",dir="data"}', values: 50000000000-1000000x30 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="TwinsignDiskFilling", alertstate="firing"})
        eval_time: 20m
        exp_samples: [{ labels: '{instance="faulty"}', value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'twinsign_certificate_expiry_timestamp_seconds{instance="faulty",party="p1",certificate="own"}', values: 2505600x30 }
      - { series: 'twinsign_certificate_expiry_timestamp_seconds{instance="healthy",party="p1",certificate="own"}', values: 2678400x30 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="TwinsignCertificateExpiring", alertstate="firing"})
        eval_time: 20m
        exp_samples: [{ labels: '{instance="faulty"}', value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'twinsign_peer_clock_skew_seconds{instance="faulty",party="p1"}', values: -45x30 }
      - { series: 'twinsign_peer_clock_skew_seconds{instance="healthy",party="p1"}', values: 2x30 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="TwinsignClockSkew", alertstate="firing"})
        eval_time: 20m
        exp_samples: [{ labels: '{instance="faulty"}', value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'twinsign_config_in_effect{instance="faulty",party="p1"}', values: 0x30 }
      - { series: 'twinsign_config_in_effect{instance="healthy",party="p1"}', values: 1x30 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="TwinsignConfigNotInEffect", alertstate="firing"})
        eval_time: 20m
        exp_samples: [{ labels: '{instance="faulty"}', value: 1 }]
