-- What pipelines and admins would have made, for the local sandbox.
CREATE GROUP `analysts`;
CREATE GROUP `pii-readers`;
CREATE CATALOG main;
CREATE SCHEMA main.sales;
CREATE SCHEMA main.security;
GRANT USE CATALOG ON CATALOG main TO `analysts`;
GRANT USE SCHEMA ON SCHEMA main.sales TO `analysts`;
CREATE TABLE main.sales.customers (id BIGINT, email STRING);
CREATE FUNCTION main.security.redact(value STRING) RETURNS STRING
RETURN CASE WHEN is_account_group_member('pii-readers') THEN value ELSE '***' END;
