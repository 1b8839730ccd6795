name: Governance plan

# No path filter: a required check that is filtered out stays pending for ever.
on:
  pull_request:
  merge_group:

permissions: {}

concurrency:
  group: governance-plan-${{ github.ref }}
  cancel-in-progress: true

env:
  CONTRACTS: contracts
  ENVIRONMENT: prod

jobs:
  validate:
    name: Validate the contracts
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./
      - id: validate
        name: Validate
        run: reconciler validate "$CONTRACTS" --env "$ENVIRONMENT" --format json >"$RUNNER_TEMP/validate.json"
      - name: Report
        if: ${{ !cancelled() && steps.validate.outcome != 'skipped' }}
        run: reconciler github report "$RUNNER_TEMP/validate.json" --contracts "$CONTRACTS"
      - id: test
        name: Test the functions
        run: reconciler test "$CONTRACTS" --env "$ENVIRONMENT" --format json >"$RUNNER_TEMP/test.json"
      - name: Report the tests
        if: ${{ !cancelled() && steps.test.outcome != 'skipped' }}
        run: reconciler github report "$RUNNER_TEMP/test.json" --contracts "$CONTRACTS"

  plan:
    name: Plan
    # Forks and Dependabot get no token for the workspace, so the gate judges their changes.
    if: >-
      vars.DATABRICKS_HOST != '' &&
      (github.event_name == 'merge_group' ||
      (github.event.pull_request.head.repo.full_name == github.repository &&
      github.event.pull_request.user.login != 'dependabot[bot]'))
    runs-on: ubuntu-latest
    timeout-minutes: 30
    environment: governance-reader
    permissions:
      contents: read
      id-token: write # to sign in as the reader
      pull-requests: write # to keep the plan's comment
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: ./
      - id: plan
        name: Plan
        env:
          DATABRICKS_AUTH_TYPE: github-oidc
          DATABRICKS_HOST: ${{ vars.DATABRICKS_HOST }}
          DATABRICKS_CLIENT_ID: ${{ vars.READER_CLIENT_ID }}
          DATABRICKS_TOKEN_AUDIENCE: ${{ vars.DATABRICKS_TOKEN_AUDIENCE }}
          DATABRICKS_WAREHOUSE_ID: ${{ vars.DATABRICKS_WAREHOUSE_ID }}
          PLANNER: ${{ vars.PLANNER_CLIENT_ID }}
        # 2 only says that there are changes. 3, a plan that apply would refuse, fails the check.
        # So does 1, unless the plan is only incomplete and a planner makes the full one after the merge.
        run: |
          status=0
          reconciler plan "$CONTRACTS" --env "$ENVIRONMENT" --base "reconciler/applied/$ENVIRONMENT" \
            --detailed-exitcode --format json >"$RUNNER_TEMP/plan.json" || status=$?
          if [ "$status" = 1 ] && [ -n "$PLANNER" ] &&
            [ "$(jq '.type == "plan" and .complete == false' "$RUNNER_TEMP/plan.json")" = true ]; then
            echo "partial=true" >>"$GITHUB_OUTPUT"
          elif [ "$status" != 2 ]; then
            exit "$status"
          fi
      - name: Comment
        if: ${{ !cancelled() && steps.plan.outcome != 'skipped' }}
        env:
          GITHUB_TOKEN: ${{ github.token }}
          PARTIAL: ${{ steps.plan.outputs.partial }}
          PULL_REQUEST: ${{ github.event.pull_request.number }} # a merge queue has none
        run: |
          reconciler github report "$RUNNER_TEMP/plan.json" --contracts "$CONTRACTS" --env "$ENVIRONMENT" \
            ${PULL_REQUEST:+--comment} ${PARTIAL:+--full-plan-later}
      - if: ${{ !cancelled() && steps.plan.outcome != 'skipped' }}
        uses: actions/upload-artifact@v7
        with:
          name: plan-${{ github.run_attempt }}
          path: ${{ runner.temp }}/plan.json
          if-no-files-found: error

  # `reconciler init` leaves this job out.
  sandbox:
    name: Plan on the sandbox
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
          echo "::notice::No workspace is configured, so this runs against the sandbox."
          reconciler plan "$CONTRACTS" --env local --format json >"$RUNNER_TEMP/plan.json"
      - name: Report
        if: ${{ !cancelled() && steps.plan.outcome != 'skipped' }}
        run: reconciler github report "$RUNNER_TEMP/plan.json" --contracts "$CONTRACTS"

  # The check to require. GitHub counts a skipped job as passed, so this one always runs.
  gate:
    name: Governance gate
    needs: [validate, plan, sandbox]
    if: always()
    runs-on: ubuntu-latest
    timeout-minutes: 5
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 2 # the merge commit, and the branch that it goes into
          persist-credentials: false
      - name: Check that the contracts were planned
        env:
          VALIDATE: ${{ needs.validate.result }}
          PLAN: ${{ needs.plan.result == 'skipped' && needs.sandbox.result || needs.plan.result }}
        # A project can point to YAML and JSON files outside its folder.
        run: |
          case "$VALIDATE $PLAN" in
            "success success") ;;
            "success skipped")
              git diff --quiet HEAD^ HEAD -- "$CONTRACTS" '*.yaml' '*.yml' '*.json' ':!.github' || {
                echo "::error title=not-planned::This may change the contracts, and forks and Dependabot get no plan." \
                  "A maintainer reviews it, and can then push its commits to a branch of this repository" \
                  "and open a pull request from there."
                exit 1
              }
              ;;
            *)
              echo "::error title=not-passed::The validation ended as $VALIDATE, and the plan as $PLAN."
              exit 1
              ;;
          esac
