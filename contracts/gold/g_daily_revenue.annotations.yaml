# yaml-language-server: $schema=../../schemas/annotations.schema.json
target: {schema: gold, table: g_daily_revenue}
table:
  description: A view of paid orders, summed by day.
  tags: {certified: }
columns:
  revenue:
    description: Euros, with tax.
    tags: {unit: EUR}
