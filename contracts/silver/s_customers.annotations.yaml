# yaml-language-server: $schema=../../schemas/annotations.schema.json
policy: fail
table:
  description: One row per customer.
  aliases: [clients]
  tags: {contains_pii: true}
columns:
  customer_id:
    description: The shop's customer number.
  email:
    description: Contact address.
    pii: {type: email, sensitivity: restricted}
  phone:
    pii: {type: phone, sensitivity: restricted}
    deprecated: {since: 2026-06-01, replacement: email}
  region:
    description: Sales region, EU or US. Decides who sees the row.
