groups:
  - name: twinsign
    rules:
      - alert: TwinsignDown
        expr: up{job="twinsign"} == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: The daemon does not answer.
          runbook: docs/runbook.md#peer-down

      - alert: TwinsignLinkDown
        expr: twinsign_link_up == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: A link to another party is down. A pair signs nothing, and three have no spare.
          runbook: docs/runbook.md#peer-down

      - alert: TwinsignKeysOutOfStep
        expr: twinsign_keys_out_of_step > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Another party lacks some keys or is behind on them, so it is no spare for those.
          runbook: docs/runbook.md#out-of-step

      - alert: TwinsignPeerFrozen
        expr: twinsign_freezes{scope="peer"} > 0
        labels: { severity: critical }
        annotations:
          summary: Another party is frozen. It may have failed a protocol check.
          runbook: docs/runbook.md#freeze

      - alert: TwinsignFrozen
        expr: twinsign_freezes{scope!="peer"} > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A freeze is in force.
          runbook: docs/runbook.md#freeze

      - alert: TwinsignCommitsFailing
        expr: increase(twinsign_commit_failures_total[5m]) > 0
        labels: { severity: critical }
        annotations:
          summary: The daemon cannot write to its database.
          runbook: docs/runbook.md#full-disk

      - alert: TwinsignSigningFails
        expr: |
          sum by (instance, party) (rate(twinsign_calls_total{call="sign", code=~"UNAVAILABLE|INTERNAL|DATA_LOSS|CANCELLED"}[5m]))
          / sum by (instance, party) (rate(twinsign_calls_total{call="sign"}[5m])) > 0.05
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Over 5% of signing calls fail through no fault of the caller.
          runbook: docs/runbook.md#unknown-outcome

      - alert: TwinsignPoolsEmpty
        expr: |
          rate(twinsign_pool_waits_total[5m]) / on (instance, party)
          sum by (instance, party) (rate(twinsign_calls_total{call="sign"}[5m])) > 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Over 10% of signing calls wait for presignatures.
          runbook: docs/runbook.md#empty-pool

      - alert: TwinsignRefillFailing
        expr: increase(twinsign_refill_failures_total[5m]) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Batches of presignatures keep failing.
          runbook: docs/runbook.md#empty-pool

      - alert: TwinsignShedding
        expr: rate(twinsign_shed_calls_total[5m]) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: A client keeps going past its limits.
          runbook: docs/runbook.md#empty-pool

      - alert: TwinsignBackupMissing
        expr: twinsign_keys_without_backup > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Some keys have no backup at this party.
          runbook: docs/runbook.md#full-disk

      - alert: TwinsignDiskLow
        expr: twinsign_disk_free_bytes < 1e9
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Under 1 GB is left.
          runbook: docs/runbook.md#full-disk

      - alert: TwinsignDiskFilling
        expr: predict_linear(twinsign_disk_free_bytes[1h], 6 * 3600) < 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: At this rate the disk is full within six hours.
          runbook: docs/runbook.md#full-disk

      - alert: TwinsignCertificateExpiring
        expr: twinsign_certificate_expiry_timestamp_seconds - time() < 30 * 86400
        labels: { severity: warning }
        annotations:
          summary: A certificate runs out within 30 days.
          runbook: docs/runbook.md#expired-certificate

      - alert: TwinsignClockSkew
        expr: abs(twinsign_peer_clock_skew_seconds) > 30
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The parties' clocks are over 30 seconds apart.
          runbook: docs/runbook.md#skewed-clock

      - alert: TwinsignConfigNotInEffect
        expr: twinsign_config_in_effect == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: A change to the config is broken, or needs a restart.
          runbook: docs/runbook.md#config-not-in-effect
