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
    environment: ${{ vars.PLANNER_CLIENT_ID && 'governance-planner' || 'governance-reader' }}
    permissions:
      actions: read # to read the environments' branch rules
      contents: read
      id-token: write # to sign in as the planner or the reader
    outputs:
      artifact: ${{ steps.upload.outputs.artifact-id }}
      digest: ${{ steps.report.outputs.digest }}
      changes: ${{ steps.report.outputs.changes }}
      elevated: ${{ steps.report.outputs.elevated }}
      ledger_behind: ${{ steps.report.outputs.ledger_behind }}
    steps:
      # An OIDC subject names no branch, and GitHub runs a job whose environment has no rule without a word.
      - name: Check that only this branch gets the tokens
        env:
          GITHUB_TOKEN: ${{ github.token }}
          PLANNER: ${{ vars.PLANNER_CLIENT_ID }}
        run: |
          branch=${GITHUB_REF#refs/heads/}
          unsafe() {
            echo "::error title=unsafe-repository::$1, or whoever can push may get its tokens. Nothing is applied." \
              "A private repository on the Free plan cannot set this. See docs/setup.md in the reconciler's repository."
            exit 1
          }
          get() {
            curl --silent --show-error --fail --retry 2 --max-time 30 --header "Authorization: Bearer $GITHUB_TOKEN" \
              "$GITHUB_API_URL/repos/$GITHUB_REPOSITORY/environments/$1"
          }
          [ "$GITHUB_REF_PROTECTED" = true ] || unsafe "The branch $branch must be protected"
          for name in governance-standard governance-elevated ${PLANNER:+governance-planner}; do
            by_name=$(get "$name" | jq .deployment_branch_policy.custom_branch_policies)
            [ "$by_name" = true ] && admitted=$(get "$name/deployment-branch-policies" |
              jq --raw-output '.branch_policies[] | "\(.type // "branch") \(.name)"')
            [ "$by_name $admitted" = "true branch $branch" ] ||
              unsafe "The environment $name must admit only $branch, by name"
          done
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: ./
      - id: plan
        name: Plan
        env:
          DATABRICKS_CLIENT_ID: ${{ vars.PLANNER_CLIENT_ID || vars.READER_CLIENT_ID }}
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
    # Only the elevated job can bring the ledger up to date, so it may run with nothing to approve.
    if: >-
      !cancelled() && needs.plan.outputs.artifact != '' &&
      (needs.plan.outputs.elevated != '0' || needs.plan.outputs.ledger_behind == 'true')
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
      pull-requests: write # to read approvals and authors, and to mark an approval as used
    outputs:
      journal: ${{ steps.journal.outputs.artifact-id }}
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
      - id: journal
        if: ${{ always() && steps.apply.outcome != 'skipped' }}
        uses: actions/upload-artifact@v7
        with:
          name: journal-elevated-${{ github.run_attempt }}
          path: ${{ runner.temp }}/journal.jsonl
          if-no-files-found: error

  mark:
    name: Move the base
    needs: [plan, standard, approval, elevated]
    # Also when an object failed, which then keeps its own base and holds up no other.
    if: ${{ !cancelled() && needs.plan.outputs.artifact != '' && needs.approval.result != 'failure' }}
    runs-on: ubuntu-latest
    timeout-minutes: 30
    environment: ${{ vars.PLANNER_CLIENT_ID && 'governance-planner' || 'governance-reader' }}
    permissions:
      contents: write # to push the tag
      id-token: write # to sign in as the planner or the reader
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: ./
      - if: needs.elevated.outputs.journal != ''
        uses: actions/download-artifact@v8
        with:
          artifact-ids: ${{ needs.elevated.outputs.journal }}
          path: ${{ runner.temp }}
      - id: mark
        name: Check what is applied
        env:
          DATABRICKS_CLIENT_ID: ${{ vars.PLANNER_CLIENT_ID || vars.READER_CLIENT_ID }}
        run: |
          tag() { git rev-parse --quiet --verify "refs/tags/reconciler/applied/$ENVIRONMENT" || true; }
          before=$(tag) status=0
          reconciler mark-applied "$CONTRACTS" --env "$ENVIRONMENT" --journal "$RUNNER_TEMP/journal.jsonl" || status=$?
          if [ "$status" = 0 ] || [ "$(tag)" != "$before" ]; then echo "moved=true" >>"$GITHUB_OUTPUT"; fi
          [ "$status" = 2 ] || exit "$status"
          echo "::warning::Changes are still pending, so their objects keep the base that they had."
      - id: push
        name: Push the tag
        if: ${{ !cancelled() && steps.mark.outputs.moved == 'true' }}
        env:
          GITHUB_TOKEN: ${{ github.token }}
        # GitHub may refuse to move a tag across a change to the workflows, and yet let it be made anew.
        # The spare shows that it will, and is read as the base while the tag is gone.
        run: |
          remote() {
            git -c credential.helper="!f() { echo username=x-access-token; echo password=\$GITHUB_TOKEN; }; f" "$@"
          }
          tag=refs/tags/reconciler/applied/$ENVIRONMENT
          spare=$tag.next
          if ! remote push --force origin "$tag"; then
            remote ls-remote --exit-code origin "$tag" # without it, an old spare is the base and must stay
            remote push origin ":$spare" || true
            remote push origin "$tag:$spare"
            remote push origin ":$tag"
            remote push origin "$tag"
          fi
          if remote ls-remote --exit-code origin "$spare"; then remote push origin ":$spare" || true; fi
      - name: Say that the base is behind
        if: ${{ failure() && steps.push.outcome == 'failure' }}
        run: |
          said="GitHub refused the tag, so the base is behind what is applied."
          said="$said Start a new run. If that fails too, see 'When the tag is refused' in the reconciler's docs/github.md."
          echo "::error title=base-not-moved::$said"
          echo "$said" >>"$GITHUB_STEP_SUMMARY"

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
