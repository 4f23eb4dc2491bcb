# A pair on one host. docs/docker.md has the commands.

x-container: &container
  image: twinsign
  pull_policy: never
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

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
  # Makes the credentials on the first start, and changes nothing after that.
  init:
    <<: *container
    build:
      context: .
      dockerfile: deploy/Dockerfile
      args:
        BUILDER: ${TWINSIGN_BUILDER:-rust:1-slim-bookworm}
    command: [init, --local, /pair, --hosts, "p1,p2", --if-missing]
    network_mode: none
    volumes:
      - p1-secrets:/pair/p1
      - p2-secrets:/pair/p2
      - client:/pair/client

  p1:
    <<: *daemon
    environment:
      TWINSIGND_CONFIG: /pair/p1/twinsignd.toml
    ports: ["127.0.0.1:7400:7400"]
    volumes:
      - p1-secrets:/pair/p1:ro
      - p1-data:/pair/p1/data
      - p1-guard:/pair/p1/guard

  p2:
    <<: *daemon
    environment:
      TWINSIGND_CONFIG: /pair/p2/twinsignd.toml
    ports: ["127.0.0.1:7401:7401"]
    volumes:
      - p2-secrets:/pair/p2:ro
      - p2-data:/pair/p2/data
      - p2-guard:/pair/p2/guard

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
