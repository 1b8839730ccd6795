# yaml-language-server: $schema=../../schemas/operations.schema.json
ownership:
  business_owner: customer-care
  technical_owner: data-engineers
criticality: high
freshness_sla_minutes: 1440
runbook_url: https://example.com/runbooks/customers
