# yaml-language-server: $schema=../../schemas/access.schema.json
grants:
  - {principal: analysts, privileges: [SELECT]}
  - {principal: data-engineers, privileges: [SELECT, MODIFY]}
  - {principal: reporting, privileges: [SELECT], reason: Owns the view g_daily_revenue}
  - {principal: auditors, privileges: [SELECT], expires: 2027-03-31, reason: Annual audit, only_in: [prod]}
