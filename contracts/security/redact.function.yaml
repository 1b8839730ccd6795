# yaml-language-server: $schema=../../schemas/function.schema.json
target: {schema: security, function: redact}
parameters: [{name: value, type: string}]
returns: string
body: "'***'"
tests:
  - {arguments: [+1 202 555 0101], expect: "***"}
