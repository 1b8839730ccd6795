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
    # Writing a comment needs MODIFY and SELECT on the data, so only the elevated writer does it.
    comments: elevated
    store_evidence: true
