# yaml-language-server: $schema=../schemas/catalog.schema.json
target: {catalog: main}
description: The web shop.
tags: {domain: sales}
grants:
  - {principal: account users, privileges: [USE CATALOG]}
