target: {catalog: main, schema: s, table: t}
annotations:
  table: {description: Café customers.}
  columns:
    email: {pii: {type: email}}
    later: {description: Not there yet.}
access:
  revoke_unmanaged: true
  grants: [{principal: analysts, privileges: [SELECT]}]
  row_filters: [{function: main.s.only_us, columns: [region]}]
  column_masks: [{column: phone, function: main.s.hide_in_eu, using_columns: [region]}]
  remove: {column_masks: [email]}
