"""From any contracts and any live state: apply converges, touches only what is declared, and exposes nothing.

The expected state is worked out here from the generated values, and who can read what is the sandbox's verdict.
"""

from hypothesis import given, settings
from hypothesis import strategies as st

from reconciler.sandbox import SandboxError
from reconciler.sql.quoting import literal
from tests.support.awkward import awkward_text
from tests.support.bench import BOT, benched, grant
from tests.support.depth import examples

COLUMNS = ["email", "phone"]
GROUPS = ["analysts", "eng", "Data-Engineers"]
MASKS = {"hide": [], "initial": [], "hide_in_eu": ["region"]}
ROWS = "(1, 'a@example.com', '555-1', 'US'), (2, 'b@example.com', '555-2', 'EU')"
REMOVE = "remove"
TYPES = {"TABLE": ["MODIFY"], "VIEW": [], "MATERIALIZED VIEW": ["REFRESH"]}

places = st.sampled_from([None, *COLUMNS])
tag_ids = st.tuples(places, st.sampled_from(["domain", "Domain", "sensitivity", "it's é"]))
tag_values = awkward_text.map(str.strip)


@st.composite
def tables(draw):
    kind = draw(st.sampled_from(["TABLE", *TYPES]))
    privileges = st.sampled_from(["SELECT", "SELECT", "ALL_PRIVILEGES", "APPLY_TAG", "MANAGE", *TYPES[kind]])
    grant_ids = st.tuples(st.sampled_from(GROUPS), privileges)

    def protections(*more):
        masks = {column: st.sampled_from([*MASKS, *more]) for column in COLUMNS}
        choices = {None: st.sampled_from(["only_us", "only_eu", *more]), **masks}
        return draw(st.fixed_dictionaries({}, optional={} if kind == "VIEW" else choices))

    live = {
        "comments": draw(st.dictionaries(places, awkward_text)),
        "tags": draw(st.dictionaries(tag_ids, tag_values, max_size=5)),
        "grants": draw(st.sets(grant_ids, max_size=6)),
        "protections": protections(),
    }
    declared = {
        "comments": draw(st.dictionaries(places, awkward_text)),
        "tags": draw(st.dictionaries(tag_ids, st.none() | tag_values, max_size=5)),
        "grants": draw(st.dictionaries(grant_ids, st.sampled_from(["keep", "keep", "expired", REMOVE]), max_size=5)),
        "protections": protections(REMOVE),
        "revoke_unmanaged": draw(st.booleans()),
    }
    for (group, privilege), fate in list(declared["grants"].items()):
        if (
            fate == REMOVE
            and privilege != "ALL_PRIVILEGES"
            and declared["grants"].get((group, "ALL_PRIVILEGES"), REMOVE) != REMOVE
        ):
            del declared["grants"][group, privilege]  # a contradiction, which validation refuses
    return kind, live, declared


def build(bench, name, kind, live):
    table = f"main.s.{name}"
    alter = {None: f"ALTER {kind} {table}"}
    alter |= {
        column: f"ALTER {'TABLE' if kind == 'VIEW' else kind} {table} ALTER COLUMN {column}" for column in COLUMNS
    }
    statements = [f"CREATE {kind} {table} AS SELECT * FROM main.s.t"]
    for column, text in live["comments"].items():
        statements.append(f"COMMENT ON {f'COLUMN {table}.{column}' if column else f'TABLE {table}'} IS {literal(text)}")
    for (column, key), value in live["tags"].items():
        statements.append(f"{alter[column]} SET TAGS ({literal(key)} = {literal(value)})")
    for group, privilege in sorted(live["grants"]):
        statements.append(f"GRANT {privilege.replace('_', ' ')} ON TABLE {table} TO `{group}`")
    for column, function in live["protections"].items():
        using = " USING COLUMNS (region)" if MASKS.get(function) else ""
        clause = f"MASK main.s.{function}{using}" if column else f"ROW FILTER main.s.{function} ON (region)"
        statements.append(f"{alter[column]} SET {clause}")
    bench.sql(";".join(statements))


def declare(bench, name, declared):
    parts = {place: {"tags": {}, "remove_tags": []} for place in (None, *COLUMNS)}
    for place, text in declared["comments"].items():
        parts[place]["description"] = text
    for (place, key), value in declared["tags"].items():
        if value is None:
            parts[place]["remove_tags"].append(key)
        else:
            parts[place]["tags"][key] = value
    remove = {"grants": [], "column_masks": []}
    access = {"revoke_unmanaged": declared["revoke_unmanaged"], "grants": [], "column_masks": {}, "remove": remove}
    for (group, privilege), fate in declared["grants"].items():
        expiry = {"expires": "2020-01-01"} if fate == "expired" else {}
        (remove if fate == REMOVE else access)["grants"].append(grant(group, privilege, **expiry))
    for column, function in declared["protections"].items():
        if function == REMOVE and column:
            remove["column_masks"].append(column)
        elif function == REMOVE:
            remove["row_filter"] = True
        elif column:
            access["column_masks"][column.upper()] = {
                "function": f"main.s.{function}",
                "using_columns": MASKS[function],
            }
        else:
            access["row_filters"] = [{"function": f"main.s.{function}", "columns": ["region"]}]
    bench.contract(name, annotations={"table": parts.pop(None), "columns": parts}, access=access)


def expected(live, declared):
    kept = {held for held, fate in declared["grants"].items() if fate == "keep"}
    implied = {held for held in live["grants"] if (held[0], "ALL_PRIVILEGES") in kept and held[1] != "MANAGE"}
    others = set() if declared["revoke_unmanaged"] else live["grants"] - declared["grants"].keys()
    return {
        "comments": {
            place: text.rstrip() for place, text in (live["comments"] | declared["comments"]).items() if text.rstrip()
        },
        "tags": {tag: value for tag, value in (live["tags"] | declared["tags"]).items() if value is not None},
        "grants": kept | implied | others,
        "protections": {
            key: name for key, name in (live["protections"] | declared["protections"]).items() if name != REMOVE
        },
    }


def actual(bench, name):
    comments = bench.view("tables", "NULL, comment", name) | bench.view("columns", "column_name, comment", name)
    tags = bench.view("table_tags", "NULL, tag_name, tag_value", name)
    tags |= bench.view("column_tags", "column_name, tag_name, tag_value", name)
    bound = bench.view("row_filters", "NULL, filter_name", name) | bench.masks(name).items()
    return {
        "comments": {place: text.rstrip() for place, text in comments if text and text.rstrip()},
        "tags": {(place, key): value or "" for place, key, value in tags},
        "grants": bench.grants(name),
        "protections": {place: function.removeprefix("main.s.") for place, function in bound},
    }


def readable(bench, name):
    """Each (group, value) for the clear values that the group's SELECT returns."""
    seen = set()
    for group in GROUPS:
        try:
            rows = bench.sql(f"SELECT email, phone FROM main.s.{name}", caller=group)
        except SandboxError as refusal:
            assert "PERMISSION" in str(refusal)
        else:
            seen |= {(group, value) for row in rows for value in row if f"'{value}'" in ROWS}
    return seen


def replaces_filter_and_mask(live, declared):
    old, new = live["protections"], declared["protections"]
    replaced = {place for place in old if new.get(place, REMOVE) not in (REMOVE, old[place])}
    return None in replaced and len(replaced) > 1


@settings(max_examples=examples(25, deep=50))
@given(st.lists(tables(), min_size=1, max_size=3), st.booleans())
def test_apply_converges_and_exposes_nothing_on_the_way(generated, as_owner):
    named = {f"g{index}": table for index, table in enumerate(generated)}
    with benched() as bench:
        bench.sql(f"INSERT INTO main.s.t VALUES {ROWS}")
        for name, (kind, live, declared) in named.items():
            build(bench, name, kind, live)
            declare(bench, name, declared)
        if not as_owner and all(kind == "TABLE" for kind, _, _ in generated):
            bench.sql("GRANT ALL PRIVILEGES ON CATALOG main TO `bots`; GRANT MANAGE ON CATALOG main TO `bots`")
            bench.call_as(BOT)
        before = {name: readable(bench, name) for name in named}
        meanwhile = {name: set() for name in named}

        def watch(request):
            answer = request.forward()
            name = request.statement.split("`")[5]
            if " TAGS " not in request.statement and "COMMENT " not in request.statement:
                meanwhile[name] |= readable(bench, name)
            return answer

        bench.relay.on("`main`.`s`.`g", watch)
        if unsafe := [name for name, (_, live, declared) in named.items() if replaces_filter_and_mask(live, declared)]:
            assert len(bench.plan().findings("unsafe-transition")) == len(unsafe)
            assert (bench.apply().code, bench.writes) == (3, [])
            return

        bench.converge()
        assert bench.plan().changes == []
        for name, (_, live, declared) in named.items():
            assert actual(bench, name) == expected(live, declared)
            assert meanwhile[name] <= before[name] | readable(bench, name)
