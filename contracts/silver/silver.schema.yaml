# yaml-language-server: $schema=../../schemas/schema.schema.json
target: {schema: silver}
description: Cleaned tables.
grants:
  - {principal: account users, privileges: [USE SCHEMA]}

# Whichever table gets a phone number next is masked too, as soon as its column is classified.
policies:
  - name: mask_phones
    type: column_mask
    function: main.security.redact
    to: [account users]
    except: [pii-readers]
    match: {pii_type: phone}
