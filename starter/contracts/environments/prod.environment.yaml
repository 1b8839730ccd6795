name: prod
adapter: databricks
evidence: {catalog: ops, schema: governance}
parameters:
  reconciler:
    # expect_host: https://example.cloud.databricks.com
    identities:
      reader: [governance-readers]
      standard: [governance-writers]
      elevated: [governance-admins]
    approval: {via: comment, reviewers: [your_reviewer], quorum: 1, max_age_days: 14}
    # What was applied and approved. Only the elevated writer may write to this schema.
    ledger: {catalog: ops, schema: ledger}
    # Writing a comment needs MODIFY and SELECT on the data, so only the elevated writer does it.
    comments: elevated
    store_evidence: true
