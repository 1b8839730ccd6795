target: {catalog: main, schema: s, table: t}
annotations:
  columns: {email: {pii: {type: email, sensitivity: restricted}}}
access:
  grants: [{principal: analysts, privileges: [SELECT], expires: 2999-01-01, reason: Annual audit}]
  row_filters: [{function: main.s.only_us, columns: [region]}]
