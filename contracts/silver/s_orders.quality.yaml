# yaml-language-server: $schema=../../schemas/quality.schema.json
_metadata: {contract_version: 1.0.0}
on_quality_fail: quarantine
min_rows: 1
columns:
  order_id: {type: bigint, nullable: false}
  ordered_on: {type: date, at_least: 2020-01-01, severity: warn}
  amount: {type: "decimal(12,2)", nullable: false, greater_than: 0}
  status: {accepted_values: [open, paid, refunded]}
unique_key: [order_id]
