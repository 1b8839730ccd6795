# yaml-language-server: $schema=../../schemas/environment.schema.json
name: prod
adapter: databricks
evidence: {catalog: prod_ops, schema: governance}
parameters:
  reconciler:
    # Only checked, never used to connect: the host comes from DATABRICKS_HOST or a profile.
    expect_host: https://example.cloud.databricks.com
    catalogs: {main: prod_main}
    principals: {analysts: prod-analysts}
    identities:
      reader: [governance-readers]
      standard: [governance-writers]
      elevated: [governance-admins]
    approval: {via: comment, reviewers: [your_reviewer], quorum: 1, max_age_days: 14}
    ledger: {catalog: prod_ops, schema: ledger}
    comments: elevated
    store_evidence: true
