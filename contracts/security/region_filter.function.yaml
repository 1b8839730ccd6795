# yaml-language-server: $schema=../../schemas/function.schema.json
target: {schema: security, function: region_filter}
parameters: [{name: region, type: string}]
returns: boolean
body: region <> 'EU' OR is_account_group_member('{{ principal:eu-staff }}')
owner: governance-admins
grants:
  - {principal: governance-readers, privileges: [EXECUTE]}
tests:
  - {groups: [analysts], arguments: [EU], expect: false}
  - {groups: [analysts], arguments: [US], expect: true}
  - {groups: [eu-staff], arguments: [EU], expect: true}
