"""`reconciler import`."""

import re

import pytest
import yaml
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from reconciler.sql.quoting import identifier, literal
from tests.support.awkward import awkward_text
from tests.support.bench import BOT, SET_MASK, benched
from tests.support.depth import examples
from tests.support.relay import statement_failure

TAGS = """
ALTER TABLE main.s.t SET TAGS ('alias_1' = 'a|b', 'alias_2' = 'c', 'alias_4' = 'gap',
  'contains_pii' = 'true', 'seen' = '');
ALTER TABLE main.s.t ALTER COLUMN email SET TAGS ('pii' = 'true', 'pii_type' = 'email',
  'sensitivity' = 'restricted', 'class.email_address' = '');
ALTER TABLE main.s.t ALTER COLUMN phone SET TAGS ('pii' = 'true', 'deprecated' = 'true',
  'deprecated_since' = '2026-01-01', 'deprecated_replacement' = 'email');
COMMENT ON TABLE main.s.t IS 'Two\\nlines.';
GRANT SELECT, MODIFY ON TABLE main.s.t TO eng; GRANT SELECT ON SCHEMA main.s TO analysts;
"""


def files(bench, folder="contracts"):
    root = bench.folder / folder
    return {path.relative_to(root).as_posix(): path.read_text() for path in root.rglob("*") if path.is_file()}


def imported(bench, *arguments):
    return bench.json("import", *(arguments or ["main"]), "--out", "contracts")


def test_contracts_are_tidy_and_our_tags_fold_back(bench):
    bench.sql(TAGS + SET_MASK + "CREATE TABLE main.s.__materialization_x (i INT)")
    run = imported(bench, "main.s.t")
    assert (run.code, bench.writes) == (0, [])
    assert "reading place=main.s" in run.err
    written = files(bench)
    assert sorted(written) == ["main/s/t.access.yaml", "main/s/t.annotations.yaml", "project.yaml"]
    assert written["main/s/t.annotations.yaml"].splitlines() == [
        "target: {catalog: main, schema: s, table: t}",
        "table:",
        "  description: |-",
        "    Two",
        "    lines.",
        "  aliases: [a|b, c]",
        "  tags: {alias_4: gap, contains_pii: true, seen: ''}",
        "columns:",
        "  email:",
        "    pii: {type: email, sensitivity: restricted}",
        "  phone:",
        "    deprecated: {since: '2026-01-01', replacement: email}",
        "    tags: {pii: true}",
    ]
    assert written["main/s/t.access.yaml"].splitlines()[1:] == [
        "owner: admin@example.com",
        "grants:",
        "  - {principal: eng, privileges: [MODIFY, SELECT]}",
        "column_masks:",
        "  - {column: email, function: main.s.hide}",
    ]
    imported(bench)
    assert not [name for name in files(bench) if "materialization" in name or "information_schema" in name]


def test_only_and_exclude(bench):
    bench.sql(TAGS + "CREATE TABLE main.s.x__dbt_tmp (i INT); CREATE SCHEMA main.scratch; CREATE VOLUME main.scratch.v")
    assert (
        imported(bench, "main", "--only", "grants,mask", "--exclude", "*__dbt_tmp", "--exclude", "main.scratch").code
        == 0
    )
    written = files(bench)
    assert sorted(written) == ["main/main.catalog.yaml", "main/s/s.schema.yaml", "main/s/t.access.yaml", "project.yaml"]
    assert not re.search("owner|description|tags", "".join(written.values()))
    assert "Did you mean 'comments'" in imported(bench, "main", "--only", "coments").out


def test_it_is_stable_and_overwrites_nothing_without_force(bench):
    bench.sql(TAGS)
    imported(bench)
    first = files(bench)
    assert (imported(bench).code, files(bench)) == (0, first)
    bench.write("project.yaml", "name: mine\n")
    bench.sql("CREATE TABLE main.s.new (i INT); REVOKE MODIFY ON TABLE main.s.t FROM eng")
    before = files(bench)
    run = imported(bench)
    assert (run.code, run.codes, files(bench)) == (1, ["file-exists"], before)
    assert imported(bench, "main", "--force").code == 0
    assert (files(bench)["project.yaml"], bench.plan().changes) == ("name: mine\n", [])


def test_force_empties_a_file_that_has_nothing_left_to_say(bench):
    bench.sql("COMMENT ON TABLE main.s.t IS 'Goes.'")
    imported(bench)
    bench.sql("COMMENT ON TABLE main.s.t IS NULL")
    assert (imported(bench, "main", "--force").code, bench.plan().changes) == (0, [])


def test_force_never_drops_a_kind_that_was_not_asked_for(bench):
    bench.sql(TAGS)
    imported(bench)
    before = files(bench)
    assert (imported(bench, "main", "--only", "comments", "--force").code, files(bench)) == (1, before)


def test_a_grant_that_a_grants_file_gives_is_not_copied(bench):
    bench.sql(TAGS)
    bench.write("all.grants.yaml", {"tables": "main.s.*", "grants": [{"principal": "eng", "privileges": "SELECT"}]})
    imported(bench)
    assert "privileges: [MODIFY]" in files(bench)["main/s/t.access.yaml"]


def test_in_a_project_it_undoes_the_renames_and_leaves_existing_contracts_alone(bench):
    bench.sql(TAGS + SET_MASK + "CREATE TABLE main.s.u (i INT)")
    bench.environment(catalogs={"shop": "main"}, principals={"engineers": "eng"})
    bench.schema = "shop.s"
    bench.contract("u")
    assert imported(bench).finding("has-contract")["securable"] == "main.s.u"
    access = yaml.safe_load(files(bench)["main/s/t.access.yaml"])
    assert (access["grants"][0]["principal"], access["column_masks"][0]["function"]) == ("engineers", "shop.s.hide")
    assert bench.plan().changes == []


def test_it_names_what_it_could_not_see(bench):
    bench.sql(
        "CREATE SCHEMA main.other; GRANT READ METADATA ON SCHEMA main.s TO bots; GRANT BROWSE ON CATALOG main TO bots"
    )
    bench.sql("GRANT EXECUTE ON SCHEMA main.s TO bots")
    bench.call_as(BOT, "policies-need-manage")
    run = imported(bench)
    assert (run.code, run.json["complete"]) == (1, False)
    assert {finding["securable"] for finding in run.findings("could-not-check")} == {"main", "main.other"}
    assert "policies-unknown" in run.codes
    assert "main/s/t.access.yaml" in files(bench)


def test_a_read_that_fails_is_named_too(bench):
    bench.relay.on("column_tags", statement_failure("[INTERNAL_ERROR] no"))
    assert "Could not check main.s.t" in bench.run("import", "main.s.t", "--out", "contracts").out
    assert not (bench.folder / "contracts").exists()


def test_what_a_contract_cannot_hold_is_named_and_the_rest_still_plans(bench):
    bench.sql("""
        CREATE GOVERNED TAG kind;
        CREATE FUNCTION main.s.optional(v STRING DEFAULT 'x') RETURNS STRING RETURN v;
        CREATE FUNCTION main.s.python(v STRING) RETURNS STRING LANGUAGE PYTHON AS $$ return v $$;
        CREATE FUNCTION main.s.braces(v STRING) RETURNS STRING RETURN '{{ principal:x }}';
        ALTER TABLE main.s.t ALTER COLUMN email SET MASK main.s.hide_in_eu USING COLUMNS (NULL);
        ALTER TABLE main.s.t SET TAGS ('contains_pii' = 'true');
        CREATE POLICY p ON SCHEMA main.s COLUMN MASK main.s.hide TO eng FOR TABLES
        MATCH COLUMNS NOT has_tag('kind') AS c ON COLUMN c""")
    run = imported(bench)
    assert (run.code, run.codes) == (0, ["not-imported"] * 6)
    assert (bench.plan().code, bench.plan().changes) == (0, [])


@pytest.mark.parametrize("name", ["main.typo", "main.s.typo", "typo", "a.b.c.d", "a..b"])
def test_a_wrong_name_writes_nothing(bench, name):
    assert (imported(bench, "main.s.t", name).code, (bench.folder / "contracts").exists()) == (1, False)


def test_a_write_that_fails_leaves_no_file_behind(bench):
    bench.sql("CREATE SCHEMA main.z")
    bench.write("main/z", "in the way")
    assert (imported(bench).code, list(files(bench))) == (1, ["main/z"])


_NAME_PIECES = [
    *"ab_-é中🙂'\"`\\%#?*:<>|[](){},&~+$!",
    "con",
    "null",
    "true",
    "007",
    "node_modules",
    "e\u0301",
    "x" * 100,
]
object_names = (
    st.lists(st.sampled_from(_NAME_PIECES), min_size=1, max_size=2).map("".join).filter(lambda name: "${" not in name)
)
# No contract can name a column or a principal that is wrapped in backticks.
spaced_names = (
    st.lists(object_names | st.sampled_from(["A", "No", ". ", ", ", "/", "<<"]), min_size=1, max_size=2)
    .map(lambda parts: "".join(parts)[:200].strip())
    .filter(lambda name: name and "${" not in name and not re.fullmatch("`.+`", name))
)
tag_values = awkward_text.map(str.strip) | st.sampled_from(
    ["true", "TRUE", "tRuE", "false", "null", "~", "1.10", "a|b"]
)
OURS = {
    "pii": ["true", "false", "maybe"],
    "pii_type": ["email", "shoe_size"],
    "sensitivity": ["restricted", "secret"],
    "deprecated": ["true", "false"],
    **{key: ["2026-01-01", ""] for key in ("deprecated_since", "deprecated_replacement", "deprecated_removal_date")},
    **{f"alias_{number}": ["a|b", "true", ""] for number in (1, 2, 3)},
}
taggings = st.builds(
    lambda *parts: {key: value for part in parts for key, value in part.items()},
    st.sampled_from([{}, {"pii": "true", "pii_type": "email", "sensitivity": "restricted"}, {"class.name": ""}]),
    st.dictionaries(st.sampled_from(["domain", "Domain", "it's é", "no", "a b", "#", "true"]), tag_values, max_size=2),
    st.fixed_dictionaries({}, optional={key: st.sampled_from(values) for key, values in OURS.items()}),
)
PRIVILEGES = {
    "CATALOG": "BROWSE",
    "SCHEMA": "CREATE TABLE",
    "VOLUME": "READ VOLUME",
    "FUNCTION": "EXECUTE",
    "TABLE": "SELECT",
}


def distinct(names, most):
    return st.lists(names, min_size=1, max_size=most, unique_by=str.lower)


@st.composite
def catalogs(draw):
    """The catalog's name, and the statements that make it."""
    groups = [identifier(name) for name in draw(distinct(spaced_names, 3))]
    sql, last = [f"CREATE GROUP {group}" for group in groups], []

    def describe(alter, subject):
        sql.append(f"COMMENT ON {subject} IS {literal(draw(awkward_text))}")
        if tags := draw(taggings):
            sql.append(f"{alter} SET TAGS ({', '.join(f'{literal(k)} = {literal(v)}' for k, v in tags.items())})")

    def govern(kind, name, keyword=None):
        if kind != "FUNCTION":
            describe(f"ALTER {keyword or kind} {name}", f"{kind} {name}")
        privileges = st.sampled_from([PRIVILEGES[kind], "ALL PRIVILEGES", "MANAGE"])
        for privilege, group in draw(st.lists(st.tuples(privileges, st.sampled_from(groups)), max_size=3)):
            sql.append(f"GRANT {privilege} ON {kind} {name} TO {group}")
        if keyword != "MATERIALIZED VIEW" and draw(st.booleans()):
            last.insert(0, f"ALTER {keyword or kind} {name} OWNER TO {draw(st.sampled_from(groups))}")

    def maybe_attach(place, mask, keep):
        if draw(st.booleans()):
            start = f"CREATE POLICY {identifier(draw(object_names))} ON {place} COMMENT {literal(draw(awkward_text))}"
            who = f"TO `account users` EXCEPT {groups[0]} FOR TABLES {draw(st.sampled_from(['', WHEN]))}"
            matches = "MATCH COLUMNS has_tag_value('kind', 'it\\'s') AS a"
            masking = f"COLUMN MASK {mask} {who} {matches}, has_tag('kind') AS b ON COLUMN a USING COLUMNS (b)"
            sql.append(
                f"{start} {draw(st.sampled_from([masking, f'ROW FILTER {keep} {who} {matches} USING COLUMNS (a)']))}"
            )

    catalog = draw(object_names)
    sql += ["CREATE GOVERNED TAG kind VALUES ('it\\'s')", f"CREATE CATALOG {identifier(catalog)}"]
    govern("CATALOG", identifier(catalog))
    for schema in (f"{identifier(catalog)}.{identifier(name)}" for name in draw(distinct(object_names, 2))):
        sql.append(f"CREATE SCHEMA {schema}")
        govern("SCHEMA", schema)
        mask, keep = (f"{schema}.{identifier(prefix + draw(object_names))}" for prefix in "mk")
        text = literal(draw(st.sampled_from(["***", "it's\n", "é: #", "\\", "${x}"])))
        sql.append(
            f"CREATE FUNCTION {mask}({identifier(draw(spaced_names))} STRING, other STRING) RETURNS STRING "
            f"COMMENT {literal(draw(awkward_text))} RETURN concat( -- it's\n\t{text}, other)"
        )
        sql.append(f"CREATE FUNCTION {keep}(v STRING) RETURNS BOOLEAN RETURN true")
        govern("FUNCTION", mask)
        maybe_attach(f"SCHEMA {schema}", mask, keep)
        for name in (f"{schema}.{identifier(name)}" for name in draw(distinct(object_names, 3))):
            keyword = draw(st.sampled_from(["TABLE", "TABLE", "VIEW", "MATERIALIZED VIEW"]))
            columns = [identifier(column) for column in draw(distinct(spaced_names, 3))]
            selected = ", ".join(f"'x' AS {column}" for column in columns)
            sql.append(f"CREATE {keyword} {name} AS SELECT {selected}")
            govern("TABLE", name, keyword)
            for column in columns:
                alter = f"ALTER {'TABLE' if keyword == 'VIEW' else keyword} {name} ALTER COLUMN {column}"
                describe(alter, f"COLUMN {name}.{column}")
                if keyword != "VIEW" and column != columns[0] and draw(st.booleans()):
                    sql.append(f"{alter} SET MASK {mask} USING COLUMNS ({columns[0]})")
            if keyword == "TABLE":
                sql += [f"ALTER TABLE {name} SET ROW FILTER {keep} ON ({columns[0]})"] * draw(st.booleans())
                maybe_attach(f"TABLE {name}", mask, keep)
            if draw(st.booleans()):
                sql.append(f"CREATE VOLUME {name}")
                govern("VOLUME", name)
    return catalog, [*sql, *last]


WHEN = "WHEN has_tag('kind') AND has_tag('class.name')"


@settings(max_examples=examples(20, deep=40), phases=[Phase.generate])  # shrinking would take many minutes
@given(catalogs())
def test_import_followed_by_plan_is_empty(generated):
    catalog, statements = generated
    with benched() as bench:
        bench.sql(";\n".join(statements))
        run = bench.json("import", "--out", "contracts", identifier(catalog))
        assert (run.code, run.codes) == (0, []), run.out
        planned = bench.plan()
        assert (planned.code, planned.changes, set(planned.codes) - {"bad-name"}) == (0, [], set()), planned.out
        assert [found for found in planned.findings("unmanaged") if "'class.name'" not in found["message"]] == []
        made = sum(bool(re.match("CREATE (?!GROUP|GOVERNED|POLICY)", statement)) for statement in statements)
        assert planned.json["tables_checked"] + planned.json["others_checked"] == made + len(
            list(bench.folder.rglob("*.tag.yaml"))
        )
        assert all(re.fullmatch(r"[a-z0-9_+/.-]{1,220}", name) for name in files(bench))
