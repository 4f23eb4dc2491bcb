name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      # The constant-time check counts branches, so it holds for one compiler.
      - run: |
          rustup toolchain install 1.95.0 --profile minimal --component clippy,rustfmt
          rustup default 1.95.0
      - run: sudo apt-get update && sudo apt-get install -y debian-archive-keyring
      - run: sudo env "PATH=$PATH" "HOME=$HOME" .ci/run
