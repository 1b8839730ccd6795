# yaml-language-server: $schema=../../schemas/ingestion.schema.json
target: {table: b_orders}
layer: bronze
mode: append

annotations:
  table:
    description: Order events as the shop exports them.

access:
  grants:
    - {principal: data-engineers, privileges: [SELECT, MODIFY]}
