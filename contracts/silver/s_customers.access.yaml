# yaml-language-server: $schema=../../schemas/access.schema.json
access_policy:
  on_drift: fail
  revoke_unmanaged: true

grants:
  - {principal: analysts, privileges: [SELECT]}
  - {principal: support, privileges: [SELECT]}
  - {principal: data-engineers, privileges: [SELECT, MODIFY]}

row_filters:
  - {name: by_region, function: main.security.region_filter, columns: [region]}

column_masks:
  - {column: email, function: main.security.mask_email}
