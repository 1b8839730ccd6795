# yaml-language-server: $schema=../../schemas/volume.schema.json
target: {schema: bronze, volume: landing}
description: Files that wait to be loaded.
owner: data-engineers
tags: {domain: sales}
