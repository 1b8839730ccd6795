name: Governance apply

on:
  push:
    branches: [main]
  # To pick up a new approval, to repair drift, or to govern a table that a pipeline has just made.
  workflow_dispatch:
    inputs:
      restore:
        description: A table, schema or catalog on which to put back what was revoked by hand
        required: false

permissions: {}

# A newer run replaces a waiting one. Each reconciles the whole project, so only a `restore` can be lost.
concurrency:
  group: governance-apply-${{ github.ref }}
  cancel-in-progress: false

env:
  CONTRACTS: contracts
  ENVIRONMENT: prod
  APPROVAL: comment # or environment; the contracts cannot lower it
  DATABRICKS_AUTH_TYPE: github-oidc
  DATABRICKS_HOST: ${{ vars.DATABRICKS_HOST }}
  DATABRICKS_TOKEN_AUDIENCE: ${{ vars.DATABRICKS_TOKEN_AUDIENCE }}
  DATABRICKS_WAREHOUSE_ID: ${{ vars.DATABRICKS_WAREHOUSE_ID }}

jobs:
  plan:
    name: Plan
    if: >-
      vars.DATABRICKS_HOST != '' &&
      github.ref == 'refs/heads/main'
    runs-on: ubuntu-latest
    timeout-minutes: 30
    environment: governance-reader
    permissions:
      contents: read
      id-token: write # to sign in as the reader
    outputs:
      artifact: ${{ steps.upload.outputs.artifact-id }}
      digest: ${{ steps.report.outputs.digest }}
      changes: ${{ steps.report.outputs.changes }}
      elevated: ${{ steps.report.outputs.elevated }}
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: ./
      - id: plan
        name: Plan
        env:
          DATABRICKS_CLIENT_ID: ${{ vars.READER_CLIENT_ID }}
          RESTORE: ${{ inputs.restore }}
        run: |
          reconciler plan "$CONTRACTS" --env "$ENVIRONMENT" --base "reconciler/applied/$ENVIRONMENT" \
            ${RESTORE:+"--restore=$RESTORE"} --format json >"$RUNNER_TEMP/plan.json"
      - id: report
        name: Report
        if: ${{ !cancelled() && steps.plan.outcome != 'skipped' }}
        run: reconciler github report "$RUNNER_TEMP/plan.json" --contracts "$CONTRACTS"
      - id: upload
        if: ${{ !cancelled() && steps.report.outputs.digest != '' }}
        uses: actions/upload-artifact@v7
        with:
          name: plan-${{ github.run_attempt }}
          path: ${{ runner.temp }}/plan.json
          if-no-files-found: error

  standard:
    name: Apply the standard lane
    needs: plan
    # A table that could not be checked fails the plan's job, and must not hold up the others.
    if: ${{ !cancelled() && needs.plan.outputs.artifact != '' && needs.plan.outputs.changes != '0' }}
    runs-on: ubuntu-latest
    timeout-minutes: 120
    environment: governance-standard
    permissions:
      contents: read
      id-token: write # to sign in as the standard writer
      pull-requests: read # to name them in the evidence
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: ./
      - uses: actions/download-artifact@v8
        with:
          artifact-ids: ${{ needs.plan.outputs.artifact }}
          path: ${{ runner.temp }}
      - id: apply
        name: Apply
        env:
          DATABRICKS_CLIENT_ID: ${{ vars.STANDARD_CLIENT_ID }}
          GITHUB_TOKEN: ${{ github.token }}
        # exec, so that a cancellation reaches the reconciler and not only the shell.
        run: |
          exec reconciler apply "$RUNNER_TEMP/plan.json" --lane standard --env "$ENVIRONMENT" \
            --base "reconciler/applied/$ENVIRONMENT" --journal "$RUNNER_TEMP/journal.jsonl" \
            --format json >"$RUNNER_TEMP/result.json"
      - name: Report
        if: ${{ always() && steps.apply.outcome != 'skipped' }}
        run: reconciler github report "$RUNNER_TEMP/result.json" --contracts "$CONTRACTS"
      - if: ${{ always() && steps.apply.outcome != 'skipped' }}
        uses: actions/upload-artifact@v7
        with:
          name: journal-standard-${{ github.run_attempt }}
          path: ${{ runner.temp }}/journal.jsonl
          if-no-files-found: error

  approval:
    name: Check the approval
    needs: [plan, standard]
    if: ${{ !cancelled() && needs.plan.outputs.artifact != '' && needs.plan.outputs.elevated != '0' }}
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      contents: read
      pull-requests: write # to read approvals, and to post a plan that lacks them
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: ./
      - uses: actions/download-artifact@v8
        with:
          artifact-ids: ${{ needs.plan.outputs.artifact }}
          path: ${{ runner.temp }}
      - id: check
        name: Check
        env:
          GITHUB_TOKEN: ${{ github.token }}
        run: |
          reconciler github check-approval "$RUNNER_TEMP/plan.json" --require-approval "$APPROVAL" \
            --env "$ENVIRONMENT" --base "reconciler/applied/$ENVIRONMENT" --journal "$RUNNER_TEMP/journal.jsonl"
      - if: ${{ always() && steps.check.outcome == 'failure' }}
        uses: actions/upload-artifact@v7
        with:
          name: journal-approval-${{ github.run_attempt }}
          path: ${{ runner.temp }}/journal.jsonl
          if-no-files-found: error

  elevated:
    name: Apply the elevated lane
    needs: [plan, approval]
    if: ${{ !cancelled() && needs.approval.result == 'success' }}
    runs-on: ubuntu-latest
    timeout-minutes: 120
    environment: governance-elevated
    permissions:
      actions: read # to read the environment's approval
      contents: read
      id-token: write # to sign in as the elevated writer
      pull-requests: read # to read approvals and authors
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: ./
      - uses: actions/download-artifact@v8
        with:
          artifact-ids: ${{ needs.plan.outputs.artifact }}
          path: ${{ runner.temp }}
      - id: apply
        name: Apply
        env:
          DATABRICKS_CLIENT_ID: ${{ vars.ELEVATED_CLIENT_ID }}
          DIGEST: ${{ needs.plan.outputs.digest }}
          GITHUB_TOKEN: ${{ github.token }}
        run: |
          exec reconciler apply "$RUNNER_TEMP/plan.json" --approve "$DIGEST" --require-approval "$APPROVAL" \
            --env "$ENVIRONMENT" --base "reconciler/applied/$ENVIRONMENT" --journal "$RUNNER_TEMP/journal.jsonl" \
            --format json >"$RUNNER_TEMP/result.json"
      - name: Report
        if: ${{ always() && steps.apply.outcome != 'skipped' }}
        run: reconciler github report "$RUNNER_TEMP/result.json" --contracts "$CONTRACTS"
      - if: ${{ always() && steps.apply.outcome != 'skipped' }}
        uses: actions/upload-artifact@v7
        with:
          name: journal-elevated-${{ github.run_attempt }}
          path: ${{ runner.temp }}/journal.jsonl
          if-no-files-found: error

  mark:
    name: Move the base
    needs: [plan, standard, approval, elevated]
    if: ${{ !cancelled() && !failure() && needs.plan.result == 'success' }}
    runs-on: ubuntu-latest
    timeout-minutes: 30
    environment: governance-reader
    permissions:
      contents: write # to push the tag
      id-token: write # to sign in as the reader
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: ./
      - id: mark
        name: Check that nothing is pending
        env:
          DATABRICKS_CLIENT_ID: ${{ vars.READER_CLIENT_ID }}
        run: |
          status=0
          reconciler mark-applied "$CONTRACTS" --env "$ENVIRONMENT" || status=$?
          case $status in
            0) echo "moved=true" >>"$GITHUB_OUTPUT" ;;
            2) echo "::warning::Changes are still pending, so the base stays where it is." ;;
            *) exit "$status" ;;
          esac
      - name: Push the tag
        if: steps.mark.outputs.moved == 'true'
        env:
          GITHUB_TOKEN: ${{ github.token }}
        run: |
          git -c credential.helper="!f() { echo username=x-access-token; echo password=\$GITHUB_TOKEN; }; f" \
            push --force origin "refs/tags/reconciler/applied/$ENVIRONMENT"

  # `reconciler init` leaves this job out.
  sandbox:
    name: Apply to the sandbox
    if: vars.DATABRICKS_HOST == ''
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./
      - id: plan
        name: Plan
        run: |
          echo "::notice::No workspace is configured, so this runs against the sandbox, and approves its own plan."
          reconciler plan "$CONTRACTS" --env local --format json >"$RUNNER_TEMP/plan.json"
          reconciler github report "$RUNNER_TEMP/plan.json" --contracts "$CONTRACTS"
      - name: Apply
        env:
          DIGEST: ${{ steps.plan.outputs.digest }}
        run: |
          reconciler apply "$RUNNER_TEMP/plan.json" --lane standard --tip HEAD
          reconciler apply "$RUNNER_TEMP/plan.json" --approve "$DIGEST" --tip HEAD
