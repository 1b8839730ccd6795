name: Governance repair

on:
  schedule:
    - cron: "37 * * * *" # off the hour, when GitHub drops fewer runs
  # For a pipeline's last step, once it has rebuilt its tables.
  workflow_dispatch:
    inputs:
      names:
        description: The tables to repair, with spaces between them. Leave it empty for the whole project.
        required: false

permissions: {}

# GitHub keeps one waiting run in a group. Any run of the whole project can stand in for another,
# but a run with names cannot, so it has a group to itself.
concurrency:
  group: governance-repair-${{ inputs.names && github.run_id || 'all' }}
  cancel-in-progress: false

env:
  CONTRACTS: contracts
  ENVIRONMENT: prod

jobs:
  repair:
    name: Put protection back
    if: github.ref == 'refs/heads/main'
    runs-on: ubuntu-latest
    timeout-minutes: 60
    environment: governance-repair
    permissions:
      actions: read # to read the environment's branch rules
      contents: read
      id-token: write # to sign in
    steps:
      # `reconciler init` puts apply.yml's check of the branch rules here.
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: ./
      - id: repair
        name: Repair
        env:
          DATABRICKS_AUTH_TYPE: github-oidc
          DATABRICKS_HOST: ${{ vars.DATABRICKS_HOST }}
          DATABRICKS_CLIENT_ID: ${{ vars.REPAIR_CLIENT_ID }}
          DATABRICKS_TOKEN_AUDIENCE: ${{ vars.DATABRICKS_TOKEN_AUDIENCE }}
          DATABRICKS_WAREHOUSE_ID: ${{ vars.DATABRICKS_WAREHOUSE_ID }}
          NAMES: ${{ inputs.names }}
        # In the background, so that the shell can pass a cancellation on.
        # 2 says that something waits for approval, as grants do after a rebuild. It fails only if that is protection.
        run: |
          read -r -d '' -a names <<<"$NAMES" || true
          trap 'kill $!; wait $!' INT TERM
          reconciler repair --contracts "$CONTRACTS" --env "$ENVIRONMENT" --base "reconciler/applied/$ENVIRONMENT" \
            --journal "$RUNNER_TEMP/journal.jsonl" --format json -- "${names[@]}" >"$RUNNER_TEMP/result.json" &
          status=0
          wait $! || status=$?
          [ "$status" = 2 ] || exit "$status"
          missing=$(jq 'any(.findings[]; .level == "error")' "$RUNNER_TEMP/result.json")
          [ "$missing" = false ] || exit 2
          echo "::warning title=repair-pending::Changes wait for approval. To plan them, start the apply workflow."
      - name: Report
        if: ${{ always() && steps.repair.outcome != 'skipped' }}
        run: reconciler github report "$RUNNER_TEMP/result.json" --contracts "$CONTRACTS"
      - if: ${{ always() && steps.repair.outcome != 'skipped' }}
        uses: actions/upload-artifact@v7
        with:
          name: journal-repair-${{ github.run_attempt }}
          path: ${{ runner.temp }}/journal.jsonl
          if-no-files-found: error
