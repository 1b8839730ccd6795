import re
import shlex

import pytest

from reconciler.sandbox import Sandbox
from reconciler.sandbox.query.allowed import SPECIAL_FUNCTIONS
from reconciler.sandbox.query.builtins import BUILTINS
from tests.support.paths import ROOT


@pytest.mark.parametrize(
    "call",
    [
        "to_timestamp(email)",
        "initcap(email)",
        "position('a' IN email)",
        "collect_list(id)",
        "dateadd(current_date(), 1)",
        "pow(id, 2)",
        "max_by(id, id)",
        "percentile(id, 0.5)",
        "lag(id) OVER (ORDER BY id)",
    ],
)
def test_a_function_that_cannot_run_is_named_as_written(refusal, call):
    assert refusal(f"SELECT 'é(', {call} AS c FROM customers").endswith(f"the function {call.partition('(')[0]}")


@pytest.mark.parametrize(
    "statement",
    [
        "ALTER TABLE customers RENAME TO clients",
        "ALTER TABLE customers ALTER COLUMN id TYPE BIGINT",
        "ALTER TABLE customers UNSET TBLPROPERTIES ('a')",
        "ALTER TABLE customers ADD COLUMN a INT AFTER id",
        "ALTER TABLE customers ADD COLUMNS (a INT FIRST)",
        "ALTER TABLE customers DROP COLUMN email.domain",
        "ALTER VIEW v RENAME TO w",
        "DROP GROUP analysts",
        "DROP USER `analyst@example.com`",
        "TRUNCATE TABLE customers",
        "UPDATE customers SET id = 1",
        "INSERT INTO customers REPLACE WHERE id = 1 SELECT 1, 2, 3",
        "CREATE EXTERNAL TABLE t (a INT) LOCATION 's3://b/t'",
        "CREATE TABLE t LIKE customers",
        "CREATE VIEW w WITH SCHEMA EVOLUTION AS SELECT 1",
        "CREATE MATERIALIZED VIEW w SCHEDULE EVERY 1 DAY AS SELECT 1",
        "GRANT EXECUTE ON PROCEDURE p TO analysts",
    ],
)
def test_valid_sql_that_is_not_implemented_is_no_syntax_error(refusal, statement):
    message = refusal(f"CREATE VIEW v AS SELECT 1; {statement}")
    assert message.startswith("[SANDBOX_UNSUPPORTED] The sandbox does not support")


@pytest.mark.parametrize(
    "statement", ["SHOW TABLES", "SHOW SCHEMAS IN main", "SHOW CATALOGS", "SHOW COLUMNS IN customers", "DESC customers"]
)
def test_listings_point_to_a_view_of_information_schema(sql, refusal, statement):
    sql(f"SELECT * FROM {re.search(r'Query (.+) instead', refusal(statement))[1]}")


@pytest.mark.parametrize(
    "statement",
    ["SHOW NONSENSE", "ALTER TABLE customers AS SELECT 1", "CREATE VIEW v SCHEDULE EVERY 1 DAY AS SELECT 1"],
)
def test_invalid_sql_stays_a_syntax_error(refusal, statement):
    assert refusal(statement).startswith("[PARSE_SYNTAX_ERROR]")


@pytest.mark.parametrize(
    "statement",
    [
        "GRANT SELECT ON customers TO data-engineers",
        "REVOKE SELECT ON customers FROM account users",
        "GRANT SELECT ON customers TO 'analysts'",
        "CREATE USER a@b.com",
        "CREATE SERVICE PRINCIPAL 0f1e2d3c-0000-4000-8000-000000000001",
        "CREATE GROUP g WITH GROUP analysts,Data-Readers",
        "ALTER TABLE customers OWNER TO data.owners",
    ],
)
def test_an_unquoted_principal_gets_a_hint(refusal, statement):
    message = refusal(statement)
    assert message.startswith("[PARSE_SYNTAX_ERROR]") and "backticks" in message


def test_an_unknown_class_tag_lists_the_predefined_ones(refusal):
    message = refusal("ALTER TABLE customers ALTER COLUMN email SET TAGS ('class.us_ssn' = '')")
    assert "predefined" in message and "class.email_address" in message


def test_the_manuals_examples_run_in_order():
    page = (ROOT / "docs" / "sandbox.md").read_text(encoding="utf-8")
    with Sandbox.open(None) as sandbox:
        for language, block in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
            sandbox.run_script(block if language == "sql" else shlex.split(block)[5])
        assert sandbox.run_script("SELECT is_member('readers')", caller="analyst@example.com").rows == [(True,)]


def test_the_manual_lists_the_functions_that_run():
    page = (ROOT / "docs" / "sandbox.md").read_text(encoding="utf-8")
    table = page[page.index("| Text | `char_length`") :].partition("\n\n")[0]
    assert set(re.findall(r"`(\w+)`", table)) == BUILTINS.keys() | SPECIAL_FUNCTIONS
