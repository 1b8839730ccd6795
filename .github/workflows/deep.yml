name: Deep tests

on:
  schedule:
    - cron: "41 2 * * *" # off the hour, when GitHub drops fewer runs
  workflow_dispatch:

permissions: {}

concurrency:
  group: deep
  cancel-in-progress: false

jobs:
  deep:
    name: Run the properties on fresh seeds
    runs-on: ubuntu-latest
    timeout-minutes: 45
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: make test-deep
