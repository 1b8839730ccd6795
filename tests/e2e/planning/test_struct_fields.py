"""Annotations on the fields of structs: comments on the field, and PII on its column."""

import pytest

from reconciler.sandbox import SandboxError
from tests.support.bench import BOT
from tests.support.git import TAG
from tests.support.relay import DENIED, pretended_success

BASE = ("--base", TAG)
CREATE = """CREATE TABLE main.s.p (
  id INT, Address STRUCT<Email: STRING COMMENT 'Old.', town: STRING, geo: STRUCT<lat: DOUBLE, lon: DOUBLE>>,
  contacts ARRAY<STRUCT<email: STRING>>, extra MAP<STRING, STRUCT<a: INT>>, `odd.one` STRUCT<`a b`: INT, `c.``d`: INT>
)"""
RESTRICTED = {"pii": {"type": "email", "sensitivity": "restricted"}}
TWO = {"address.email": RESTRICTED, "address.geo": {"pii": True}}
TAGS = {"pii": "true", "sensitivity": "restricted", "pii_fields": "email:restricted geo:internal"}
ALTER = "ALTER TABLE main.s.p ALTER COLUMN"


@pytest.fixture(autouse=True)
def table(bench):
    bench.sql(CREATE)


def declare(bench, columns, table="p"):
    bench.contract(table, annotations={"columns": columns})


def described(*names):
    return {name: {"description": f"It's {name}."} for name in names}


def tags(bench):
    return dict(bench.view("column_tags", "tag_name, tag_value", "p"))


def applied(bench, git, columns, seconds_from_now=5):
    declare(bench, columns)
    git.commit()
    planned = bench.converge(*BASE)
    git.tag(seconds_from_now)
    return planned


def lowered(run):
    return [each["message"].split("main.s.p.")[1].split(", so")[0] for each in run.findings("gate-changed")]


@pytest.mark.parametrize("quirks", [(), ("one-column-per-alter",)])
def test_fields_are_described_at_any_depth(bench, quirks):
    bench.call_as(None, *quirks)
    names = ("address", "ADDRESS.email", "address.geo", "address.geo.lat", "contacts.email", "odd.one.c.`d")
    declare(bench, described(*names))
    planned = bench.converge()
    assert {c["column"]: c["before"] for c in planned.json["changes"]}["address.email"] == "Old."
    assert any("`contacts`.`element`.`email` COMMENT 'It\\'s contacts.email.'" in each for each in bench.writes)
    assert quirks or len(bench.writes) == 3
    bench.sql(f"{ALTER} address.geo.lat COMMENT 'by hand'")
    assert "comment on field 'address.geo.lat' differs" in bench.json("drift").finding("drift")["message"]
    declare(bench, {"address.email": {"description": ""}})
    assert [change[0] for change in bench.converge().changes] == ["remove"]


def test_a_real_column_wins_over_a_field(bench):
    bench.sql("ALTER TABLE main.s.p ADD COLUMN `address.email` STRING")
    declare(bench, {"address.email": {"description": "d"} | RESTRICTED})
    bench.converge()
    assert bench.view("column_tags", "column_name", "p") == {("address.email",)}
    assert ("address.email", "d") in bench.view("columns", "column_name, comment", "p")


def test_the_standard_lane_describes_a_field_without_select(bench):
    bench.sql("GRANT BROWSE, MODIFY, APPLY TAG, READ METADATA ON CATALOG main TO bots")
    declare(bench, described("address.town"))
    bench.plan()
    bench.call_as(BOT, "details-need-select")
    run = bench.json("apply", "plan.json", "--lane", "standard")
    assert (run.code, list(run.statuses.values())) == (0, ["done"]), run.out


def test_details_are_read_only_for_a_described_field(bench):
    declare(bench, described("address") | TWO)
    bench.plan()
    assert bench.calls("unity-catalog/tables/") == 0


@pytest.mark.parametrize("is_denied", [True, False])
def test_comments_that_cannot_be_read_are_never_in_sync(bench, is_denied):
    declare(bench, {"address.town": {"description": ""}})
    bench.relay.on("unity-catalog/tables/", DENIED) if is_denied else bench.call_as(None, "no-type-json")
    run = bench.json("drift")
    assert (run.code != 0, run.codes) == (True, ["could-not-check"])


def test_a_comment_is_believed_only_when_read_back(bench):
    declare(bench, described("address.town"))
    bench.plan()
    bench.relay.on("ALTER TABLE", pretended_success)
    assert list(bench.apply().statuses.values()) == ["failed"]


@pytest.mark.parametrize("kind", ["VIEW", "MATERIALIZED VIEW"])
def test_a_view_takes_pii_on_a_field_and_no_description(bench, kind):
    bench.sql(f"CREATE {kind} main.s.v AS SELECT address FROM main.s.p")
    declare(bench, described("address.email"), "v")
    run = bench.plan()
    assert (run.code, kind.lower() in run.finding("not-on-field")["message"]) == (1, True)
    declare(bench, TWO, "v")
    assert len(bench.converge().changes) == 3


@pytest.mark.parametrize(
    ("name", "code", "said"),
    [
        ("address.emial", "missing-column", "Did you mean 'address.email'?"),
        ("adress.email", "missing-column", "Did you mean 'address.email'?"),
        ("contacts.element.email", "missing-column", "Did you mean 'contacts.email'?"),
        ("later.x", "missing-column", "Run the pipeline"),
        ("extra.value.a", "bad-name", "'extra' is a map"),
        ("id.x", "bad-name", "'id' is no struct"),
        ("address.town.x", "bad-name", "'address.town' is no struct"),
    ],
)
def test_a_field_that_is_not_there(bench, name, code, said):
    declare(bench, {name: RESTRICTED})
    run = bench.plan()
    found = run.finding(code)
    assert (run.code, found["source"]) == (code == "bad-name", "p.annotations.yaml:2")
    assert said in found["message"] + found["suggestion"]


def test_pii_is_written_on_the_column_and_the_plan_says_why(bench):
    declare(bench, TWO | {"address.town": {"pii": False, "aliases": ["city"]}})
    planned = bench.converge()
    assert tags(bench) == TAGS
    assert all("only whole columns" in change["reason"] for change in planned.json["changes"])
    assert "'alias_1' on 'address.town'" in planned.finding("not-on-field")["message"]
    assert not bench.plan().findings("unmanaged")


@pytest.mark.parametrize("more", [{}, {"address.email": RESTRICTED}])
def test_a_column_that_is_pii_itself_lists_no_fields(bench, more):
    declare(bench, TWO)
    bench.converge()
    declare(bench, {"address": {"pii": True}} | more)
    planned = bench.converge()
    assert tags(bench) == {"pii": "true", "pii_type": "unknown", "sensitivity": "restricted" if more else "internal"}
    assert lowered(planned) == ([] if more else ["address.email is lowered from restricted to internal"])


def test_fields_that_the_tag_cannot_list_make_the_whole_column_pii(bench):
    names = [f"a_rather_long_name_{number}" for number in range(10)]
    bench.sql(f"ALTER TABLE main.s.p ADD COLUMN wide STRUCT<{', '.join(f'{name}: INT' for name in names)}>")
    declare(bench, {f"wide.{names[0]}": RESTRICTED})
    bench.converge()
    declare(bench, dict.fromkeys((*(f"wide.{name}" for name in names), "odd.one.a b"), RESTRICTED))
    assert "cannot list" in str(bench.converge().json["changes"])
    assert tags(bench) == {"pii": "true", "sensitivity": "restricted"}


@pytest.mark.parametrize("own", [{"pii": False}, {"remove_tags": ["pii"]}, {"tags": {"pii_fields": "town:public"}}])
def test_a_column_cannot_contradict_its_fields(bench, own):
    declare(bench, {"address": own} | TWO)
    run = bench.plan()
    assert (run.code, run.finding("tag-conflict")["column"]) == (1, "address")


def test_each_way_of_lowering_a_class_is_named(bench, git):
    applied(bench, git, {"address": RESTRICTED})
    assert lowered(applied(bench, git, TWO)) == [
        "address.town is lowered from restricted to no PII",
        "address.geo.lat, address.geo.lon is lowered from restricted to internal",
    ]
    assert tags(bench) == TAGS
    dropped = applied(bench, git, {"address.email": RESTRICTED, "address.geo.lat": {"pii": True}})
    assert lowered(dropped) == ["address.geo.lon is lowered from internal to no PII"]
    assert len(lowered(applied(bench, git, {}))) == 2
    assert tags(bench) == {}


def test_pii_false_takes_back_only_what_was_written_for_the_field(bench):
    declare(bench, {"address.email": RESTRICTED})
    bench.converge()
    declare(bench, {"address.email": {"pii": False}})
    bench.converge()
    assert tags(bench) == {}
    bench.sql(f"{ALTER} address SET TAGS ('pii' = 'true')")
    assert bench.plan().changes == []


@pytest.mark.parametrize(("columns", "count"), [({}, 1), ({"address": RESTRICTED}, 0)])
def test_a_class_lowered_while_the_table_is_rebuilt_needs_approval(bench, git, columns, count):
    applied(bench, git, {"address.email": RESTRICTED}, -60)
    bench.sql(f"DROP TABLE main.s.p; {CREATE}")
    declare(bench, columns)
    git.commit()
    assert [change[1] for change in bench.plan(*BASE).changes].count("safeguard") == count


@pytest.mark.parametrize("columns", [TWO, {"address": RESTRICTED}])
def test_a_list_narrowed_by_hand_is_drift_and_is_repaired(bench, git, columns):
    applied(bench, git, columns)
    before = tags(bench)
    bench.sql(f"{ALTER} address SET TAGS ('pii_fields' = 'town:public')")
    assert [change["origin"] for change in bench.converge(*BASE).json["changes"]] == ["drift"]
    assert tags(bench) == before


def test_changed_sees_a_field(bench, git):
    applied(bench, git, {"address.email": RESTRICTED})
    declare(bench, TWO)
    git.commit()
    assert [change[2] for change in bench.plan("--changed", *BASE).changes] == ["Address.pii_fields"]


def test_render_writes_a_dotted_name_as_one_column_and_says_so(bench):
    declare(bench, described("id", "address.email") | {"address.geo": RESTRICTED})
    run = bench.json("render")
    assert (len(run.json["statements"]), run.codes) == (2, ["not-rendered"] * 2)


def test_import_keeps_descriptions_and_tags_and_plans_nothing(bench):
    bench.sql(f"{ALTER} contacts.element.email COMMENT 'Theirs.'")
    bench.sql(f"{ALTER} address SET TAGS ({', '.join(f'{key!r} = {value!r}' for key, value in TAGS.items())})")
    assert bench.run("import", "main.s.p", "--out", "contracts").code == 0
    text = next(bench.folder.rglob("p.annotations.yaml")).read_text()
    assert all(part in text for part in ("address.email:", "Old.", "contacts.email:", TAGS["pii_fields"]))
    planned = bench.plan()
    assert (planned.changes, planned.codes) == ([], [])


def test_import_says_when_it_lacks_the_comments(bench):
    bench.call_as(None, "no-type-json")
    assert "on a field" in bench.json("import", "main.s.p", "--out", "contracts").finding("not-imported")["message"]


@pytest.mark.parametrize(
    ("clause", "error"),
    [
        ("contacts.email COMMENT 'x'", "UNRESOLVED_COLUMN"),
        ("contacts.element COMMENT 'x'", "DELTA_UNSUPPORTED_COMMENT_MAP_ARRAY"),
        ("address.geo COMMENT 'x', address.geo.lat COMMENT 'y'", "NOT_SUPPORTED_CHANGE_SAME_COLUMN"),
        ("address.email SET TAGS ('a' = 'b')", "field inside a struct"),
    ],
)
def test_the_sandbox_refuses_what_databricks_does(bench, clause, error):
    with pytest.raises(SandboxError, match=error):
        bench.sql(f"{ALTER} {clause}")
