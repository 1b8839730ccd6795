# yaml-language-server: $schema=../../schemas/function.schema.json
target: {schema: security, function: redact}
parameters: [{name: value, type: string}]
returns: string
body: "'***'"
owner: governance-admins
grants:
  - {principal: governance-readers, privileges: [EXECUTE]}
tests:
  - {arguments: [+1 202 555 0101], expect: "***"}
