# yaml-language-server: $schema=../../schemas/function.schema.json
target: {schema: security, function: mask_email}
description: Leaves only the domain, except for PII readers.
parameters: [{name: value, type: string}]
returns: string
body: |
  CASE
    WHEN is_account_group_member('{{ principal:pii-readers }}') THEN value
    ELSE concat('***@', split_part(value, '@', 2))
  END
owner: governance-admins
grants:
  - {principal: governance-readers, privileges: [EXECUTE]} # or the reader is not shown the body
  - {principal: data-engineers, privileges: [EXECUTE]}
tests:
  - {groups: [analysts], arguments: [a@example.com], expect: "***@example.com"}
  - {groups: [pii-readers], arguments: [a@example.com], expect: a@example.com}
  - {groups: [analysts], arguments: [null], expect: null}
