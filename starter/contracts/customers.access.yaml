only_in: [local]
grants:
  - {principal: analysts, privileges: [SELECT]}
column_masks:
  - {column: email, function: main.security.redact}
