"""Loads to render and run, with the rows that each must leave in the table and in its quarantine."""

import re

# Row 3 breaks a rule, 4 fails a cast, 5 is in the future and 6 makes an expression NULL. 7 to 9 did not consent.
RAW = """SELECT *, 'private' AS secret FROM VALUES
    (1, '10', DATE '2020-01-01', true, 'a;b'), (2, '-1', DATE '2020-01-01', true, '--'),
    (3, '0', DATE '2020-01-01', true, 'x'), (4, 'many', DATE '2020-01-01', true, 'x'),
    (5, '1', DATE '2999-01-01', true, 'x'), (6, '1', NULL, true, 'it\\'s'),
    (7, '1', DATE '2020-01-01', false, 'x'), (8, '1', DATE '2020-01-01', NULL, 'x'), (9, '0', NULL, NULL, 'x')
    AS t(id, amount, day, consent, note)"""
RULES = {
    "columns": {"amount": {"type": "int", "greater_than": 0, "null_values": [-1]}, "day": {}},
    "expressions": [{"name": "not_future", "expression": "day <= now() AND unix_timestamp() > 0"}],
}
COLUMNS = ["id", "amount", "day"]
CONSENTED = {"filter_expression": "consent"}
NAMED_QUERIES = """
    WITH arrived AS (SELECT * FROM arrived WHERE id < 7), -- not yet the WITH query; that's the table
    later AS (SELECT * FROM arrived) /* a /* nested */ comment; ) */
    SELECT * FROM later WHERE note <> "it's" AND current_date > DATE '2020-01-01';  -- done
"""


def query(text):
    return {"source": {"type": "sql", "query": text}}


# By name: the ingestion file's keys, and the ids in each table after two runs. The table starts with row 0.
LOADS = {
    "append": (CONSENTED, [0, 1, 1, 2, 2], [3, 3, 4, 4, 5, 5, 6, 6]),
    "overwrite": (CONSENTED | {"mode": "overwrite"}, [1, 2], [3, 4, 5, 6]),
    "or in a filter": (
        {"mode": "scd0_overwrite", "filter_expression": "id = 3 OR note IN ('a;b', '--');"},
        [1, 2],
        [3],
    ),
    "comment in a filter": (
        {"mode": "overwrite", "filter_expression": "id < 4 -- ) OR true \\\n OR true"},
        [1, 2],
        [3],
    ),
    "named queries": (query(NAMED_QUERIES) | {"mode": "overwrite"}, [1, 2], [3, 4, 5]),
    "table_ref": (
        query("SELECT a.* FROM {{ table_ref:bronze.arrived }} a JOIN {{table_ref:bronze.arrived}} b ON a.id = b.id - 2")
        | {"mode": "overwrite", "filter_expression": "id IN (SELECT id FROM arrived WHERE consent)"},
        [1, 2],
        [3, 4, 5, 6],
    ),
    "reads its target": (
        query("SELECT * FROM arrived WHERE id > (SELECT max(id) FROM loaded)"),
        [0, 1, 2, 7, 8],
        [3, 4, 5, 6, 9, 9],
    ),
}


def check_load(project, run, catalog, schema, name):
    """`run` takes one statement, and gives its rows."""
    keys, good, quarantined = LOADS[name]
    target, place = {"catalog": catalog, "schema": schema}, f"{catalog}.{schema}"
    project.write("arrived.ingestion.yaml", {"target": target | {"table": "arrived"}})
    load = {"target": target | {"table": "loaded"}, "source": "arrived", "select_columns": COLUMNS}
    project.write("loaded.ingestion.yaml", load | keys)
    project.write("loaded.quality.yaml", RULES)
    run(f"CREATE TABLE IF NOT EXISTS {place}.arrived AS {RAW}")
    for table in ("loaded", "loaded_quarantine"):
        run(f"DROP TABLE IF EXISTS {place}.{table}")
    run(f"CREATE TABLE {place}.loaded (secret STRING, day DATE, amount INT, id INT)")
    run(f"INSERT INTO {place}.loaded (id) VALUES (0)")

    rendered = project.run("render", "--as", "quarantine")
    assert rendered.code == 0, rendered.err
    script = rendered.out
    assert not re.search(r"now\(|current_date", script)
    for statement in script.removesuffix(";\n").split(";\n") * 2:
        run(statement)
    assert [tuple(row) for row in run(f"SELECT id, secret FROM {place}.loaded ORDER BY id")] == [
        (n, None) for n in good
    ]
    held = run(f"SELECT * FROM {place}.loaded_quarantine ORDER BY id")
    assert [row[0] for row in held] == quarantined
    assert tuple(held[0])[1::2] == ("0", ["amount_greater_than"])
    assert len(held[0]) == len(COLUMNS) + 2


BAD = "quarantined"
# By the source's type and the declared one: each value, with the text of what is loaded for it.
CASTS = {
    ("string", "bigint"): {"12.0": "12", " -7 ": "-7", "12.5": BAD, "1e3": BAD, "9" * 20: BAD, "NaN": None, "": BAD},
    ("double", "bigint"): {"12": "12", "12.5": BAD, "123456789": "123456789", "NaN": None, "Infinity": BAD},
    ("decimal(20,10)", "int"): {"0": "0", "3": "3", "3.0000000001": BAD},
    ("date", "int"): {"2027-01-31": BAD},
    ("string", "decimal(22,2)"): {
        "0.125": BAD,
        "1.500": "1.50",
        "1.25E+03": "1250.00",
        "1" * 18 + ".001": BAD,
        ".": BAD,
    },
    ("double", "decimal(12,2)"): {"0.125": BAD, "0.1": "0.10", "12345678.25": "12345678.25", "0.00001": BAD},
    ("double", "double"): {"0.00001": "1.0E-5", "-Infinity": "-Infinity", "NaN": None},
    ("bigint", "double"): {"5": "5.0", str(2**53 + 1): BAD},
    ("double", "float"): {"0.1": "0.1", "0.123456789012": BAD},
    ("string", "float"): {"0.123456789012": "0.12345679", "1d": BAD},
    ("string", "boolean"): {"True": "true", "y": BAD},
    ("string", "date"): {"2027-01-31": "2027-01-31", "2027": BAD, "2027-01-31 junk": BAD, "2027-02-30": BAD},
    ("timestamp", "date"): {"2027-01-31 09:30:00": BAD},
    ("string", "timestamp"): {"2027-01-31T09:30:00+05:00": "2027-01-31 04:30:00", "2027": BAD},
    ("bigint", "timestamp"): {"2027": BAD},
    ("string", "timestamp_ntz"): {"2027-01-31T09:30:00+05:00": BAD, "2027-01-31 09:30": "2027-01-31 09:30:00"},
    ("timestamp", "timestamp_ntz"): {"2027-01-31 09:30:00": BAD},
    ("string", "varchar(2)"): {"ab": "ab", "abc": BAD},
}


def check_casts(project, run, catalog, schema, source, declared, cases=None):
    """The rule only warns, which must not let a value be lost either."""
    cases = (cases or CASTS[source, declared]) | {None: None}
    rows = ", ".join(f"({n}, {'NULL' if text is None else repr(text)})" for n, text in enumerate(cases))
    target = {"catalog": catalog, "schema": schema, "table": "casts"}
    given = f"SELECT n, CAST(given AS {source}) AS v FROM VALUES {rows} AS t(n, given)"
    project.write("casts.ingestion.yaml", {"target": target} | query(given))
    project.write("casts.quality.yaml", {"columns": {"v": {"type": declared, "severity": "warn"}}})
    good, held = (
        each["statement"].partition("\n")[2] for each in project.json("render", "--as", "quarantine").json["statements"]
    )
    found = [tuple(row) for row in run(f"SELECT n, CAST(v AS STRING) FROM ({good}) AS t")]
    found += [(row[0], BAD) for row in run(f"SELECT n FROM ({held}) AS t")]
    assert sorted(found) == list(enumerate(cases.values()))
