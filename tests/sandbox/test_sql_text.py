import random

import pytest

from reconciler.sandbox import SandboxError

COMMENT = "SELECT comment FROM main.information_schema.tables"


@pytest.mark.parametrize(
    ("literal", "value"),
    [
        (r"'it\'s in C:\\new\\'", "it's in C:\\new\\"),
        ("'It''s'", "Its"),
        ("'a' /* b */ \"c\"", "ac"),
        (r"'\d\%\_'", r"d\%\_"),
        (r"'\n\r\t\b\0\Z'", "\n\r\t\b\0\x1a"),
        (r"r'\d\n'", r"\d\n"),
        ("'a${x}b'", "ab"),
        ("r'${env:HOME}'", ""),
        (r"'$\{x}'", "${x}"),
        ("'; -- /* :name é😀'", "; -- /* :name é😀"),
    ],
)
def test_literals_read_the_same_in_ddl_and_in_queries(sql, literal, value):
    assert sql(f"COMMENT ON TABLE customers IS {literal}; {COMMENT}") == [(value,)]
    assert sql(f"SELECT {literal}") == [(value,)]


def test_object_names_are_lower_cased_and_columns_keep_their_case(sql):
    sql("CREATE TABLE Main.SALES.`Odd``Name` (`First Name` STRING)")
    query = "SELECT column_name FROM main.information_schema.columns WHERE table_name = '{}'"
    assert sql(query.format("odd`name")) == [("First Name",)]
    assert sql(query.format("Odd`Name")) == []


@pytest.mark.parametrize("name", ["`a.b`", "`a b`", "`a/b`", "`a\tb`", "x" * 256])
def test_invalid_object_names_are_refused(refusal, name):
    assert "not a valid name" in refusal(f"CREATE TABLE {name} (a INT)")


def test_a_failed_script_changes_nothing_and_names_the_line(sandbox, sql):
    script = "-- one; two\nDROP TABLE main.sales.customers; /* a /* nested */ ; */\n\nDROP TABLE\n main.sales.absent"
    with pytest.raises(SandboxError, match=r"\[TABLE_OR_VIEW_NOT_FOUND\]") as caught:
        sandbox.run_script(script)
    assert caught.value.line == 4
    assert sql("SELECT count(*) FROM customers") == [(0,)]


def test_a_group_as_the_caller_stands_for_a_member_of_it(sandbox):
    assert sandbox.run_script("SELECT is_account_group_member('analysts')", caller="analysts").rows == [(True,)]


@pytest.mark.parametrize("caller", ["nobody@example.com", ""])
def test_a_caller_must_be_a_known_principal(sandbox, caller):
    with pytest.raises(SandboxError, match="no user, group or service principal"):
        sandbox.run_script("SELECT 1", caller=caller)


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT 'open",
        "SELECT 1 /* open",
        "SELECT",
        "SELECT 1,",
        "SELECT - . 0.05",
        "SELECT " + "9" * 5000,
        "SELECT id, FROM customers",
        "SELECT '\ud800'",
        "SELECT :unbound",
        "SELECT " + "(" * 2000 + "1" + ")" * 2000,
        "CREATE TABLE t (a " + "ARRAY<" * 2000 + "INT" + ">" * 2000 + ")",
        "CREATE TABLE t (a TEXT)",
        "CREATE TABLE t (a INT, A INT)",
        "CREATE TABLE t (a INT PRIMARY KEY)",
        "CREATE EXTERNAL VOLUME v",
        "CREATE POLICY p ON SCHEMA main.sales ROW FILTER in_eu TO analysts FOR TABLES",
        "ALTER TABLE customers ADD CONSTRAINT one UNIQUE (id)",
        "DROP TABLE `a\nb\x1b`",
        "DROP TABLE customers now",
    ],
    ids=lambda statement: ascii(statement[:40]),
)
def test_bad_or_unknown_sql_is_refused_in_one_line_with_a_class(refusal, statement):
    message = refusal(statement)
    assert message.startswith("[") and message.isprintable()


def test_mangled_statements_never_escape_as_another_exception(sql):
    statements = [
        "SELECT c . id , count ( * ) , hide ( 'a' ) FROM customers c JOIN customers d ON c . id = d . id GROUP BY ALL",
        "WITH q AS ( SELECT array ( 1 ) [ 0 ] AS a , cast ( '1' AS INT ) ) SELECT * FROM q WHERE a IN ( 1 ) LIMIT 1",
        "CREATE OR REPLACE TABLE t ( a DECIMAL ( 5 , 2 ) , b STRING MASK hide ) WITH ROW FILTER in_eu ON ( b )",
        "CREATE OR REPLACE FUNCTION f ( a INT DEFAULT 1 ) RETURNS INT RETURN main . sales . hide ( a ) || 'x'",
        "CREATE OR REPLACE VIEW v ( a ) AS SELECT sum ( id ) OVER ( ORDER BY id ) FROM customers",
        "INSERT INTO customers ( id , email ) VALUES ( 1 , 'a' ) , ( 2 , NULL )",
        "ALTER TABLE customers ALTER COLUMN email SET TAGS ( 'a' = 'b' , 'c' )",
        "CREATE OR REPLACE POLICY p ON SCHEMA sales COLUMN MASK hide TO analysts EXCEPT stewards FOR TABLES "
        "MATCH COLUMNS NOT ( has_tag ( 'class.name' ) ) AS c ON COLUMN c",
        "SELECT round ( 1L / 2.5 , 1 ) , regexp_replace ( mask ( 'a' ) , '(x)' , '$1' ) , struct ( - 1 ) . col1",
        "GRANT SELECT , APPLY TAG ON TABLE customers TO analysts",
    ]
    vocabulary = " ".join(statements).split()
    generator = random.Random(1)
    refused = 0
    for _ in range(600):
        words = generator.choice(statements).split()
        position = generator.randrange(len(words))
        words[position : position + generator.randrange(3)] = generator.sample(vocabulary, generator.randrange(2))
        try:
            sql(" ".join(words))
        except SandboxError:
            refused += 1
    assert refused > 300
