# An example, for the sandbox only. Copy it for a table of your own, and leave out `only_in`.
only_in: [local]
target: {schema: sales, table: customers}
table:
  description: One row per customer.
columns:
  email:
    description: Contact address.
    pii: {type: email, sensitivity: restricted}
