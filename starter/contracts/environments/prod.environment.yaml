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
    approval: {via: comment, reviewers: [your_reviewer], quorum: 1}
    store_evidence: true
