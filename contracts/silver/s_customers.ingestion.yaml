# yaml-language-server: $schema=../../schemas/ingestion.schema.json
_metadata: {contract_version: 1.2.0}
source: {type: table, table: main.bronze.b_customers}
target: {table: s_customers}
layer: silver
mode: upsert
merge_keys: [customer_id]
quality_rules:
  not_null: [customer_id, region]
