default_environment: local

environments:
  local: environments/local.environment.yaml
  prod: environments/prod.environment.yaml

defaults:
  catalog: main
