# A pair on one host. docs/docker.md has the commands, and deploy/compose.yml is for separate hosts.

x-container: &container
  image: twinsign
  pull_policy: never
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # Unlike the default, it rotates.
  logging:
    driver: local

x-daemon: &daemon
  <<: *container
  command: [serve]
  restart: unless-stopped
  depends_on:
    init:
      condition: service_completed_successfully
  healthcheck:
    test: [CMD, twinsignd, health]
    interval: 2s
    timeout: 10s
    retries: 5
    start_period: 10s

services:
  # Backups live on the host, where `down -v` does not reach. Docker makes those folders for root,
  # so this hands them to the daemons' user. Nothing else runs as root.
  backup-folders:
    <<: *container
    build:
      context: .
      dockerfile: deploy/Dockerfile
      args:
        BUILDER: ${TWINSIGN_BUILDER:-rust:1-slim-bookworm}
    user: "0:0"
    cap_add: [CHOWN]
    command: [chown, "65532", /backups/p1, /backups/p2, /backups/identities]
    network_mode: none
    volumes:
      - ${TWINSIGN_BACKUPS:-./twinsign-backups}/p1:/backups/p1
      - ${TWINSIGN_BACKUPS:-./twinsign-backups}/p2:/backups/p2
      - ${TWINSIGN_BACKUP_IDENTITIES:-./twinsign-backup-identities}:/backups/identities

  # Makes the credentials on the first start, and changes nothing after that.
  init:
    <<: *container
    depends_on:
      backup-folders:
        condition: service_completed_successfully
    environment:
      TWINSIGN_BACKUP_RECIPIENTS: ${TWINSIGN_BACKUP_RECIPIENTS:-}
    command: [init, --local, /pair, --hosts, "p1,p2", --if-missing]
    network_mode: none
    volumes:
      - p1-secrets:/pair/p1
      - p2-secrets:/pair/p2
      - client:/pair/client
      - ${TWINSIGN_BACKUP_IDENTITIES:-./twinsign-backup-identities}:/pair/backup-identities

  p1:
    <<: *daemon
    environment:
      TWINSIGND_CONFIG: /pair/p1/twinsignd.toml
    ports: ["127.0.0.1:7400:7400"]
    volumes:
      - p1-secrets:/pair/p1:ro
      - p1-data:/pair/p1/data
      - p1-guard:/pair/p1/guard
      - ${TWINSIGN_BACKUPS:-./twinsign-backups}/p1:/pair/backups/p1

  p2:
    <<: *daemon
    environment:
      TWINSIGND_CONFIG: /pair/p2/twinsignd.toml
    ports: ["127.0.0.1:7401:7401"]
    volumes:
      - p2-secrets:/pair/p2:ro
      - p2-data:/pair/p2/data
      - p2-guard:/pair/p2/guard
      - ${TWINSIGN_BACKUPS:-./twinsign-backups}/p2:/pair/backups/p2

  # docker compose run --rm cli status
  cli:
    <<: *container
    profiles: [cli]
    entrypoint: [twinsign]
    environment:
      TWINSIGN_CONFIG: /pair/client/twinsign.toml
    volumes:
      - client:/pair/client:ro

networks:
  default:
    name: ${TWINSIGN_NETWORK:-twinsign}

volumes:
  p1-secrets:
  p1-data:
  p1-guard:
  p2-secrets:
  p2-data:
  p2-guard:
  client:
