name: Governance plan

# No path filter: a required check that is filtered out stays pending for ever.
on: pull_request

permissions: {}

concurrency:
  group: governance-plan-${{ github.event.pull_request.number }}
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
    # Forks and Dependabot get no token for the workspace, so their changes are only validated.
    if: >-
      vars.DATABRICKS_HOST != '' &&
      github.event.pull_request.head.repo.full_name == github.repository &&
      github.event.pull_request.user.login != 'dependabot[bot]'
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
        # 2 only says that there are changes. 3, a plan that apply would refuse, fails the check.
        run: |
          reconciler plan "$CONTRACTS" --env "$ENVIRONMENT" --base "reconciler/applied/$ENVIRONMENT" \
            --detailed-exitcode --format json >"$RUNNER_TEMP/plan.json" || [ $? = 2 ]
      - name: Comment
        if: ${{ !cancelled() && steps.plan.outcome != 'skipped' }}
        env:
          GITHUB_TOKEN: ${{ github.token }}
        run: reconciler github report "$RUNNER_TEMP/plan.json" --contracts "$CONTRACTS" --env "$ENVIRONMENT" --comment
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
