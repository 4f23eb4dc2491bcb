# One party, on a host of its own. Each host runs this file; docs/deploy.md has the steps.

x-container: &container
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local

x-twinsign: &twinsign
  <<: *container
  image: twinsign
  pull_policy: never
  user: ${TWINSIGN_USER:-65532:65532}
  working_dir: /var/lib/twinsign
  environment:
    TWINSIGND_CONFIG: /var/lib/twinsign/${TWINSIGN_PARTY:?set it to this host's party, such as p1}/twinsignd.toml
    TWINSIGND_LISTEN: 0.0.0.0:7400
    # Not published, so only this file's other services reach it.
    TWINSIGND_METRICS_LISTEN: 0.0.0.0:7410

services:
  party:
    <<: *twinsign
    command: [serve]
    restart: unless-stopped
    ports: ["${TWINSIGN_PUBLISH:-7400}:7400"]
    # It can change neither its config nor its keys, and never sees the backup identities.
    volumes:
      - type: bind
        source: ${TWINSIGN_DIR:-/var/lib/twinsign}/${TWINSIGN_PARTY}
        target: /var/lib/twinsign/${TWINSIGN_PARTY}
        read_only: true
      - type: bind
        source: ${TWINSIGN_DIR:-/var/lib/twinsign}/${TWINSIGN_PARTY}/data
        target: /var/lib/twinsign/${TWINSIGN_PARTY}/data
      - type: bind
        source: ${TWINSIGN_DIR:-/var/lib/twinsign}/${TWINSIGN_PARTY}/guard
        target: /var/lib/twinsign/${TWINSIGN_PARTY}/guard
      - type: bind
        source: ${TWINSIGN_DIR:-/var/lib/twinsign}/backups
        target: /var/lib/twinsign/backups
    healthcheck:
      test: [CMD, twinsignd, health]
      interval: 5s
      timeout: 10s
      start_period: 10s

  # For the commands that change files: docker compose run --rm -T admin card
  admin:
    <<: *twinsign
    profiles: [admin]
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args:
        BUILDER: ${TWINSIGN_BUILDER:-rust:1-slim-bookworm}
    network_mode: none
    # What it prints may be a recovered key.
    logging:
      driver: none
    volumes:
      - type: bind
        source: ${TWINSIGN_DIR:-/var/lib/twinsign}
        target: /var/lib/twinsign

  prometheus:
    <<: *container
    profiles: [monitoring]
    image: ${TWINSIGN_PROMETHEUS_IMAGE:-prom/prometheus:v3.5.0}
    user: "65534:65534"
    command: [--config.file=/monitoring/prometheus.yml, --storage.tsdb.path=/prometheus]
    restart: unless-stopped
    ports: ["127.0.0.1:${TWINSIGN_PROMETHEUS_PORT:-9090}:9090"]
    volumes:
      - ./monitoring:/monitoring:ro
      - prometheus:/prometheus

  # It has no accounts: whoever reaches this host's loopback may look, and nobody may edit.
  grafana:
    <<: *container
    profiles: [monitoring]
    image: grafana/grafana:12.1.0
    user: "472:472"
    restart: unless-stopped
    environment:
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /dashboards/twinsign.json
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
    ports: ["127.0.0.1:3000:3000"]
    tmpfs: [/tmp, "/var/lib/grafana:uid=472,gid=472"]
    volumes:
      - ./monitoring/grafana/datasource.yml:/etc/grafana/provisioning/datasources/twinsign.yml:ro
      - ./monitoring/grafana/provider.yml:/etc/grafana/provisioning/dashboards/twinsign.yml:ro
      - ./monitoring/grafana/dashboard.json:/dashboards/twinsign.json:ro

volumes:
  prometheus:
