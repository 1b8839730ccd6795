# yaml-language-server: $schema=../../schemas/ingestion.schema.json
# Single-file mode: the whole bundle is here.
target: {table: b_customers}
layer: bronze
mode: append

annotations:
  table:
    description: Customer records as the shop exports them, before cleaning.
    tags: {contains_pii: true}
  columns:
    payload:
      description: The export's JSON, with names and contact details.
      pii: {type: other, sensitivity: restricted}

access:
  revoke_unmanaged: true
  grants:
    - {principal: data-engineers, privileges: [SELECT, MODIFY]}
  column_masks:
    - {column: payload, function: main.security.redact}
