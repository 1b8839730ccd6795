"""Something is called hidden only where that is shown."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reconciler.analysis.sql.flows import Shows
from reconciler.analysis.sql.masks import Body
from reconciler.analysis.sql.samples import Form
from reconciler.model.functions import Definition, Parameter
from reconciler.sandbox import Sandbox
from tests.support.bench import BOT, FILTER, ROWS, grant

ANALYST = "analyst@example.com"
CONTACT = "STRUCT<email: STRING, phone: STRING>"


def definition(body, **parameters):
    return Body(Definition(tuple(Parameter(*each) for each in parameters.items()), "string", body))


def gain(bench):
    (found,) = [each for each in bench.plan().json["access_changes"] if each["principal"] == "analysts"]
    return found


@pytest.mark.parametrize(
    ("body", "certainty", "unmasked", "leaks"),
    [
        ("named_struct('email', v.email, 'phone', v.phone)", "known", ["contact"], True),
        ("named_struct('email', v.email, 'phone', '***')", "known", ["contact.email"], True),
        ("named_struct('email', sha2(v.email, 256), 'phone', '***')", "known", [], False),
    ],
)
def test_a_struct_is_masked_only_if_each_field_is(bench, body, certainty, unmasked, leaks):
    bench.sql(f"""CREATE FUNCTION main.s.f(v {CONTACT}) RETURNS {CONTACT} RETURN {body};
        CREATE TABLE main.s.p (contact {CONTACT} MASK main.s.f);
        INSERT INTO main.s.p SELECT named_struct('email', 'a@example.com', 'phone', '555');
        ALTER TABLE main.s.p ALTER COLUMN contact SET TAGS ('pii' = 'true', 'sensitivity' = 'internal')""")
    bench.contract("p", access={"grants": [grant("analysts")]})
    found = gain(bench)
    assert (found["certainty"], found["unmasked_pii_columns"]) == (certainty, unmasked)
    assert ("PII in the clear" in bench.run("show", "plan.json").out) is leaks
    bench.apply()
    assert (bench.sql("SELECT contact.email FROM main.s.p", ANALYST) == [("a@example.com",)]) is leaks


@pytest.mark.parametrize(
    "body",
    [
        "other",
        "concat(left(v, 1), other)",
        "if(v IS NULL, other, '***')",
        "if(other.v IS NULL, v, '***')",
        "if(v IS NOT NULL, v, '***')",
        "if(v.email IS NULL, v.phone, '***')",
        "if(v = 'yes', 'yes', 'no')",
        "CASE v WHEN 'a' THEN 'a' WHEN 'b' THEN 'b' END",
        "main.s.hash(v)",
        "main.s.sha2(v, 256)",
        "main.s.mask(v)",
        "main.s.left(v, 1)",
        "s.md5(v)",
        "if(main.s.is_member('eng'), v, '***')",
        "main.s.lookup()",
        "f.v",
        "v.email",
        "v['email']",
        "v:email",
        "array(v)",
        "struct(v.*)",
        "(SELECT max(email) FROM main.s.t)",
        "transform(v, x -> left(x, 1))",
        "split_part(concat('@', v), '@', 2)",
        "",
    ],
)
def test_a_mask_that_may_show_a_value_is_not_said_to_hide(body):
    assert Body.shows(definition(body, v="string", other="string"), lambda _: False) is not Shows.NOTHING


@pytest.mark.parametrize(
    "body",
    [
        "hash(v)",
        "NULL",
        "CAST(NULL AS STRING)",
        "if(v IS NULL, NULL, '***')",
        "if(v IS NULL, v, '***')",
        "sha2(concat(v, other), 256)",
        "if(other = 'EU', '***', left(v, 1))",
        "CASE WHEN v LIKE '%@%' THEN concat('***@', split_part(v, '@', 2)) ELSE '***' END",
        "CASE WHEN is_account_group_member('eng') THEN v WHEN length(v) < 5 THEN '*' ELSE right(v, 4) END",
    ],
)
def test_usual_masks_are_known_to_hide(body):
    assert Body.shows(definition(body, v="string", other="string"), lambda _: False) is Shows.NOTHING


@pytest.mark.parametrize(
    ("body", "certainty", "row_filter", "rows"),
    [
        ("r = 'EU'", "known", True, 1),
        ("is_account_group_member('eng') OR r IN ('EU', 'UK')", "known", True, 1),
        ("r = current_user()", "known", True, 0),
        ("is_account_group_member('analysts') OR r = 'EU'", "known", False, 2),
        ("main.s.is_staff() OR r = 'EU'", "known", False, 2),
        ("r = 'EU' OR r <> 'EU'", "unknown", True, 2),
        ("length(r) > 0", "unknown", True, 2),
    ],
)
def test_a_row_filter_is_worked_out_or_unknown(bench, body, certainty, row_filter, rows):
    bench.sql(f"""{ROWS} CREATE FUNCTION main.s.is_staff() RETURNS BOOLEAN RETURN is_account_group_member('analysts');
        CREATE FUNCTION main.s.f(r STRING) RETURNS BOOLEAN RETURN {body};
        ALTER TABLE main.s.t SET ROW FILTER main.s.f ON (region)""")
    bench.contract(access={"grants": [grant("analysts")]})
    found, text = gain(bench), bench.run("show", "plan.json").out
    assert (found["certainty"], found["row_filter"]) == (certainty, row_filter)
    assert ("rows filtered" in text) is (certainty == "known" and row_filter)
    assert ("rows may be filtered" in text) is any("worked out" in note for note in found["notes"])
    bench.apply()
    assert len(bench.sql("SELECT id FROM main.s.t", ANALYST)) == rows


def test_a_filter_whose_function_was_not_read_is_not_counted_on(bench):
    bench.sql(
        "GRANT READ METADATA ON CATALOG main TO bots; ALTER TABLE main.s.t SET ROW FILTER main.s.only_us ON (region)"
    )
    bench.contract(access={"grants": [grant("analysts")], "row_filters": [FILTER]})
    bench.call_as(BOT)
    found = gain(bench)
    assert (found["certainty"], found["row_filter"]) == ("unknown", False)
    assert "the row filter, main.s.only_us, could not be read, and may pass every row" in found["notes"]


@pytest.fixture(scope="module")
def rows():
    """Each value that the conditions below can tell apart."""
    with Sandbox.open(None) as sandbox:
        values = ", ".join(f"('{r}', {n})" for r in ("EU", "US", "other") for n in range(-1, 4))
        sandbox.run_script(f"""CREATE CATALOG c; CREATE SCHEMA c.s; CREATE TABLE c.s.t (r STRING, n INT);
            INSERT INTO c.s.t VALUES {values}""")
        yield lambda condition: len(sandbox.run_script(f"SELECT n FROM c.s.t WHERE {condition}").rows)


ATOMS = """r = 'EU'; r <> 'US'; r IN ('EU', 'US'); r NOT IN ('EU', NULL); r IS NULL; r IS NOT NULL; r LIKE 'E%';
r NOT LIKE 'E%'; r = r; n > 0; n <= 1; n < 1.5; n BETWEEN 0 AND 2; n NOT BETWEEN 1 AND 2; length(r) > 0; true; false;
CAST(NULL AS BOOLEAN); is_member('eng')"""
FORMS = ("({} AND {})", "({} OR {})", "(NOT {})", "if({}, {}, {})", "CASE WHEN {} THEN {} END", "(({}) IS NOT TRUE)")
conditions = st.recursive(
    st.sampled_from([f"({atom.strip()})" for atom in ATOMS.split(";")]),
    lambda inner: st.builds(str.format, st.sampled_from(FORMS), inner, inner, inner),
    max_leaves=9,
)


@settings(max_examples=150)
@given(conditions)
def test_what_is_said_of_a_filter_is_true_of_rows(rows, body):
    function, passed = definition(body, r="string", n="int"), rows(body)
    said = (Body.passes_all(function, lambda _: False), Body.denies_some(function, lambda _: False))
    assert said in ((False, False), (passed == 15, passed < 15))


@pytest.mark.parametrize(
    ("form", "shows", "body"),
    [
        ("ANY", "NOTHING", "CASE WHEN v IS NULL OR trim(v) = '' THEN v ELSE '#' END"),
        ("ANY", "NOTHING", "if(length(v) > 0, '#', v)"),
        ("ANY", "NOTHING", "if(coalesce(v, '') <> '', '#', v)"),
        ("ANY", "SOME_ROWS", "if(length(v) < 9, v, '#')"),
        ("ANY", "SOME_ROWS", "if(v = '' OR other = '', v, '#')"),
        ("ANY", "NOTHING", "regexp_replace(v, '.', '*')"),
        ("ANY", "UNKNOWN", "regexp_replace(v, '[a-zA-Z0-9]', '*')"),
        ("ANY", "UNKNOWN", "substring_index(v, '@', -1)"),
        ("ANY", "UNKNOWN", "split_part(v, '|', 2)"),
        ("EMAIL", "NOTHING", "concat('***@', substring_index(v, '@', -1))"),
        ("EMAIL", "NOTHING", "concat(left(v, 1), '***@', split(v, '@')[1])"),
        ("EMAIL", "NOTHING", "concat(left(v, 2), '***', substr(v, instr(v, '@')))"),
        ("EMAIL", "NOTHING", "regexp_replace(v, '^(.).*(@.*)$', '$1***$2')"),
        ("EMAIL", "NOTHING", "regexp_replace(v, '(?<=.).(?=[^@]*@)', '*')"),
        ("EMAIL", "UNKNOWN", "regexp_replace(v, '@.*', '@***')"),
        ("EMAIL", "UNKNOWN", "split(v, '@')[0]"),
        ("EMAIL", "UNKNOWN", "element_at(split(v, '@'), 1)"),
        ("EMAIL", "UNKNOWN", "regexp_replace(v, '^[a-z]+', '***')"),
        ("EMAIL", "ALL", "regexp_replace(v, '#', '')"),
        ("IP_ADDRESS", "NOTHING", "concat(substring_index(v, '.', 3), '.0')"),
        ("IP_ADDRESS", "NOTHING", r"regexp_replace(v, '\\.\\d+$', '.xxx')"),
        ("IP_ADDRESS", "NOTHING", "concat_ws('.', split(v, '[.]')[0], split(v, '[.]')[1], 'x', 'x')"),
        ("IP_ADDRESS", "UNKNOWN", "concat(substring_index(v, '.', 3), right(v, 4))"),
        ("DIGITS", "NOTHING", "regexp_replace(v, '[0-9]', 'X')"),
        ("DIGITS", "NOTHING", "concat(repeat('*', length(v) - 4), substr(v, -4))"),
        ("ANY", "NOTHING", "round(v, -3)"),
        ("ANY", "NOTHING", "floor(v / 10) * 10"),
        ("ANY", "NOTHING", "v - v % 1000"),
        ("ANY", "NOTHING", "date_trunc('YEAR', v)"),
        ("ANY", "NOTHING", "make_date(year(v), 1, 1)"),
        ("ANY", "ALL", "round(v, 2)"),
        ("ANY", "ALL", "v * 12"),
        ("ANY", "UNKNOWN", "date_trunc('DAY', v)"),
        ("DIGITS", "ALL", "round(v, -1)"),
        ("COORDINATE", "NOTHING", "round(v, 1)"),
    ],
)
def test_real_masks_get_a_verdict(form, shows, body):
    assert definition(body, v="string", other="string").shows(lambda _: False, (), Form[form]) is Shows[shows]
