-- Fills the local sandbox with what the shop's pipelines and admins would have made. Nothing is governed yet.

CREATE USER `analyst@example.com`;
CREATE USER `agent@example.com`;
CREATE USER `engineer@example.com`;
CREATE USER `marketer@example.com`;
CREATE GROUP `analysts` WITH USER `analyst@example.com`;
CREATE GROUP `support` WITH USER `agent@example.com`;
CREATE GROUP `data-engineers` WITH USER `engineer@example.com`;
CREATE GROUP `marketing` WITH USER `marketer@example.com`;
CREATE GROUP `pii-readers` WITH GROUP `support`;
CREATE GROUP `eu-staff` WITH GROUP `support`, `data-engineers`;

-- The three identities of docs/setup.md, which has their grants. The sandbox's admin stands in for the elevated one.
CREATE GROUP `governance-readers`;
CREATE GROUP `governance-writers`;
CREATE GROUP `governance-admins` WITH USER `admin@example.com`;
-- Only its owner can describe a view, so the elevated identity is in the group that owns it.
CREATE GROUP `reporting` WITH GROUP `governance-admins`;

CREATE CATALOG main;
CREATE SCHEMA main.bronze;
CREATE SCHEMA main.silver;
CREATE SCHEMA main.gold;
CREATE SCHEMA main.security;
CREATE VOLUME main.bronze.landing;
CREATE GOVERNED TAG pii_type VALUES ('email', 'phone', 'other', 'unknown');
GRANT ASSIGN ON GOVERNED TAG pii_type TO `governance-admins`;  -- on Databricks, in Catalog Explorer

CREATE TABLE main.bronze.b_customers (payload STRING, loaded_at TIMESTAMP);
CREATE TABLE main.bronze.b_orders (payload STRING, loaded_at TIMESTAMP);
CREATE TABLE main.silver.s_customers (customer_id BIGINT, email STRING, phone STRING, region STRING);
CREATE TABLE main.silver.s_orders (
  order_id BIGINT, customer_id BIGINT, ordered_on DATE, amount DECIMAL(12, 2), status STRING
);
CREATE VIEW main.gold.g_daily_revenue AS
SELECT ordered_on, sum(amount) AS revenue FROM main.silver.s_orders WHERE status = 'paid' GROUP BY ordered_on;
ALTER VIEW main.gold.g_daily_revenue OWNER TO `reporting`;
-- A view over personal data. Its readers meet the table's masks and row filter.
CREATE VIEW main.gold.g_contacts AS SELECT customer_id, lower(email) AS contact FROM main.silver.s_customers;
ALTER VIEW main.gold.g_contacts OWNER TO `data-engineers`;

INSERT INTO main.silver.s_customers VALUES
  (1, 'customer1@example.com', '+1 202 555 0101', 'US'),
  (2, 'customer2@example.org', '+1 202 555 0102', 'US'),
  (3, 'customer3@example.net', NULL, 'EU');
INSERT INTO main.silver.s_orders VALUES
  (1001, 1, DATE '2026-11-02', 59.90, 'paid'),
  (1002, 3, DATE '2026-11-02', 120.00, 'paid'),
  (1003, 2, DATE '2026-11-03', 15.50, 'open');
