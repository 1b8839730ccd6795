"""Reading contract files: YAML as people write it, and a clear error for all the rest."""

import json
import shutil

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from reconciler.contracts import load, parsing
from reconciler.model.findings import ReconcilerError
from reconciler.model.state import TagId
from reconciler.resources import EXAMPLE_PROJECT
from tests.support.depth import examples
from tests.support.mangling import mangle

TARGET = "target: {catalog: main, schema: s, table: t}\n"


def only_table():
    (table,) = load(["contracts"]).objects
    return table


def errors(project):
    run = project.json("validate")
    assert (run.code, run.json["type"]) == (1, "error")
    found = [finding for finding in run.json["findings"] if finding["level"] == "error"]
    assert all(finding["suggestion"] for finding in found)
    return found


@pytest.mark.parametrize(
    ("typed", "read"),
    [
        *((text, text) for text in ("1.10", "007", "NO", "on", "2026-01-01", "0x1F", "1e3", "12:30", ".inf")),
        ("TRUE", "true"),
        ("fAlSe", "false"),
        ("'True'", "True"),
        ("!!str True", "True"),
        ("'null'", "null"),
        ("~", ""),
        ("null", ""),
    ],
)
def test_scalars_are_text_as_typed(project, typed, read):
    project.contract(annotations=f"table:\n  tags:\n    k: {typed}")
    assert only_table().annotations.tags[TagId(None, "k")].value == read


@pytest.mark.parametrize("name", ["007", "NO", "on", "1.10", "null", "True"])
def test_column_names_are_text_as_typed(project, name):
    project.contract(annotations=f"columns:\n  {name}: {{description: d}}")
    assert [column.value for column in only_table().annotations.columns.values()] == [name]


def test_anchors_and_merge_keys(project):
    project.contract(
        annotations="""
        columns:
          a: &personal {description: Personal., pii: true}
          b: {<<: *personal, description: Own.}
        """
    )
    annotations = only_table().annotations
    assert (annotations.comments["b"].value, annotations.tags[TagId("b", "pii")].value) == ("Own.", "true")


TEXT = TARGET + "table:\n  description: café 🙂\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.annotations.yml", TEXT.encode()),
        ("t.annotations.yaml", TEXT.encode("utf-8-sig")),
        ("t.annotations.yaml", TEXT.encode("utf-16")),
        ("t.annotations.yaml", TEXT.encode("utf-16-le")),
        ("t.annotations.yaml", TEXT.encode("utf-16-be")),
        ("t.annotations.yaml", TEXT.replace("\n", "\r\n").encode()),
        ("t.annotations.yaml", f"---\n{TEXT}---\n".encode()),
        (
            "t.annotations.json",
            json.dumps(
                {"target": {"catalog": "main", "schema": "s", "table": "t"}, "table": {"description": "café 🙂"}},
                indent="\t",
            ).encode(),
        ),
    ],
    ids=["yml", "bom", "utf-16", "unmarked-le", "unmarked-be", "crlf", "markers", "json"],
)
def test_files_as_people_save_them(project, name, content):
    project.write(name, content)
    assert only_table().annotations.comments[None].value == "café 🙂"


def test_a_utf16_json_file_is_not_passed_over_as_another_tools(project):
    project.write("s.schema.json", json.dumps({"target": {"catalog": "main", "schema": "s"}}).encode("utf-16"))
    assert [bundle["securable"] for bundle in project.json("validate").json["bundles"]] == ["main.s"]


def test_a_mask_indented_with_pasted_spaces_does_not_pass_for_the_pipelines_key(project):
    pasted = "\xa0" * 4 + "column_masks: {email: {function: main.s.hide}}"
    project.write("t.ingestion.yaml", f"{TARGET}access:\n  grants: []\n{pasted}\n")
    assert "no-break space" in project.json("validate").finding("syntax")["message"]


@pytest.mark.parametrize(("day", "codes"), [("2027-01-31", []), ("31/01/2027", ["bad-value"])])
def test_a_removal_date_that_cannot_become_overdue_is_a_warning(project, day, codes):
    project.contract(annotations={"table": {"deprecated": {"since": "v2", "replacement": "u", "removal_date": day}}})
    run = project.json("validate")
    assert (run.code, run.codes) == (0, codes)


def test_pasted_spaces_in_a_description_are_text(project):
    project.write("t.annotations.yaml", TARGET + "table:\n  description: |\n    a\n    \xa0b\n")
    assert only_table().annotations.comments[None].value == "a\n\xa0b"


_TREES = st.recursive(
    st.sampled_from(["x", "", None, "- a", "k: v"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner),
)


@given(_TREES, st.sampled_from([True, False, None]))
def test_the_quick_count_never_finds_more_nodes_than_there_are(tree, flow):
    text = yaml.safe_dump(tree, default_flow_style=flow)
    assert parsing._fewest_nodes(text) <= sum(isinstance(event, yaml.NodeEvent) for event in yaml.parse(text))


def test_too_many_bundles_are_refused(project, monkeypatch):
    monkeypatch.setattr("reconciler.contracts.discovery.MAX_BUNDLES", 2)
    for table in "ab":
        project.contract(table, access={})
    assert project.run("validate").code == 0
    project.contract("c")
    assert project.json("validate").codes == ["limit"]


BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12)
)
DEEP_BY_ALIAS = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 60))


@pytest.mark.parametrize(
    ("content", "code", "line", "said"),
    [
        ("table:\n  description: a: b", "syntax", 2, "quotes"),
        ("table:\n\tdescription: a", "syntax", 2, "tabs"),
        ("table:\n  description: 'open\n\n\npolicy: warn", "syntax", 2, "Close the quote"),
        ("table:\n  aliases: [a, b\npolicy: warn", "syntax", 2, "Close the bracket"),
        ('table:\n  description: "C:\\data"', "syntax", 2, "single quotes"),
        ("table: *nowhere", "syntax", 1, "&nowhere"),
        ("table: &self {tags: *self}", "syntax", 1, "&self"),
        ("table: !!python/object:os.system x", "syntax", 1, "not supported"),
        ("policy: warn\n---\npolicy: fail", "syntax", 3, "second"),
        ("table:\n  description: {{ name }}", "syntax", 2, "plain text"),
        ("policy: warn\ntable: \x07", "syntax", 2, "control character"),
        ("policy: warn\npolicy: fail", "duplicate-key", 2, "line 1"),
        ("columns:\n  Email: {}\n  email: {}", "duplicate-key", 3, "case"),
        ("# nothing yet", "empty-file", 1, "empty"),
        ("- a", "wrong-type", 1, "mapping"),
        (b"policy: warn\ntable: {description: caf\xe9}", "encoding", 2, "UTF-8"),
        ("#" * 5_000_001, "limit", 1, "5 MB"),
        ("a: " + "[" * 100_000, "limit", 1, "50"),
        (DEEP_BY_ALIAS, "limit", 49, "50"),
        ("a: [" + "x," * 1_000_000 + "]", "limit", 1, "1,000,000"),
        ("```yaml\npolicy: warn\n```", "syntax", 1, "code fence"),
        ("policy:\xa0warn\ntable: {}", "syntax", 1, "no-break space"),
        ("table:\n\xa0\xa0description: d", "syntax", 2, "no-break space"),
        ("table:\n  description: |\n    Attention\xa0: texte\ncolumns: {a", "syntax", 4, "Close the bracket"),
        ("a: 1\n" + "-" * 200_000 + "\nb: [", "syntax", 2, "Not valid YAML"),
        ("// remark\npolicy: warn", "syntax", 1, "// comments"),
        (BOMB, "limit", 7, "1,000,000"),
        ("annotations:\n  policy: warn", "unknown-key", 1, "Remove that line"),
        ("table:\n  descripton: d", "unknown-key", 2, "'description'"),
        ("table:\n  description: [a]", "wrong-type", 2, "text"),
        ("table:\n  description: true", "wrong-type", 2, "quotes"),
        ("columns:\n  a:\n    pii: {type: emial}", "bad-value", 3, "'email'"),
        ("columns:\n  a:\n    pii: maybe", "bad-value", 3, "true, false"),
        ("table:\n  deprecated: {since: 2026-01-01}", "missing-key", 2, "replacement"),
        ("table:\n  tags:\n    cost-centre: 1", "bad-tag", 3, "'-'"),
        ("table:\n  tags:\n    a%b: 1", "bad-tag", 3, "'%'"),
        ("table:\n  tags:\n    k: ' padded'", "bad-tag", 3, "white space"),
        (f"table:\n  aliases: {'x' * 257}", "bad-tag", 2, "256"),
        (f"table:\n  tags: {{{', '.join(f'k{n}: v' for n in range(51))}}}", "bad-tag", 2, "50"),
        ("table:\n  remove_tags: [class.name]", "bad-tag", 2, "never removed"),
        ("table:\n  tags: {k: v}\n  remove_tags: k", "declared-and-removed", 3, "line 2"),
        ("columns:\n  a:\n    pii: {type: email}\n    tags: {pii_type: name}", "tag-conflict", 4, "line 3"),
        ("table:\n  tags: {contains_pii: true}\ncolumns: {a: {pii: false}}", "pii-without-column", 2, "'pii'"),
        ("columns:\n  '${env:HOME}': {}", "bad-name", 2, "${"),
        ("table:\n  tags: {system.other: certified}", "bad-tag", 2, "belongs to Databricks"),
        ("table:\n  remove_tags: a, b", "bad-tag", 2, "[a, b]"),
        ("columns:\n  a:\n    pii: {type: email}\n    tags: {pii: false}", "tag-conflict", 4, "line 3"),
        ("table: {description: Contact address, verified}", "unknown-key", 1, "quotes"),
        ("columns:\n  email: Contact address", "wrong-type", 2, "description"),
        ("policy: warn\n<<<<<<< HEAD\ntable: {}\n=======\n>>>>>>> other", "syntax", 2, "merge"),
        ("target: {table: other}", "target-mismatch", 1, "t.ingestion.yaml:4"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_annotations_file(project, content, code, line, said):
    project.contract(annotations=content)
    (found,) = errors(project)
    assert (found["code"], found["source"]) == (code, f"t.annotations.yaml:{line}")
    assert said in found["message"] + found["suggestion"]


GRANT = "{principal: a, privileges: SELECT}"


@pytest.mark.parametrize(
    ("content", "code", "said"),
    [
        ("access: {grants: []}", "unknown-key", "wrapped"),
        ("revoke_unmanaged: 'true'", "bad-value", "Remove the quotes"),
        ("grants: [{principal: '`eng`', privileges: SELECT}]", "bad-name", "backticks"),
        ("row_filters: [{function: c.s.f(region)}]", "bad-name", "as a call"),
        ("revoke_unmanaged: yes", "revoke-without-grants", "grants: []"),
        ("{revoke_unmanaged: true, grants: }", "revoke-without-grants", "grants: []"),
        ("{mode: apply, access_policy: {mode: ignore}}", "duplicate-key", "another value"),
        ("grants: [{principal: a, privilege: SELECT}]", "unknown-key", "'privileges'"),
        ("grants: [{principal: a, privileges: []}]", "bad-value", "empty"),
        ("grants: [{principal: a, privileges: SELCT}]", "bad-privilege", "'SELECT'"),
        ("grants: [{principal: a, privileges: 'SELECT, MODIFY'}]", "bad-privilege", "[SELECT, MODIFY]"),
        ("grants: [{principal: a, privileges: use catalog}]", "bad-privilege", "on a table"),
        ('grants: [{principal: "a\\u202eb", privileges: SELECT}]', "bad-name", "invisible"),
        ("grants: [{principal: a, privileges: SELECT, expires: 2027-02-30}]", "bad-value", "calendar"),
        ("grants: [{principal: a, privileges: SELECT, expires: 31/03/2027}]", "bad-value", "2027-03-31"),
        (f"{{grants: [{GRANT}], remove: {{grants: [{GRANT.replace('a,', 'A,')}]}}}}", "declared-and-removed", "SELECT"),
        (
            f"{{grants: [{GRANT.replace('SELECT', 'all privileges')}], remove: {{grants: [{GRANT}]}}}}",
            "declared-and-removed",
            "SELECT",
        ),
        ("{column_masks: {a: {function: c.s.f}}, remove: {column_masks: A}}", "declared-and-removed", "mask"),
        ("{row_filters: [{function: c.s.f}], remove: {row_filter: true}}", "declared-and-removed", "filter"),
        ("row_filters: [{function: c.s.f}, {function: c.s.g}]", "duplicate-filter", "one"),
        ("column_masks: [{column: a, function: c.s.f}, {column: A, function: c.s.g}]", "duplicate-mask", "one"),
        ("column_masks: {a: {function: mask_email}}", "bad-name", "catalog.schema.function"),
        ("column_masks: {a: {function: 'c.s.f(x); DROP TABLE t'}}", "bad-name", "' '"),
    ],
)
def test_a_bad_access_file(project, content, code, said):
    project.contract(access=content)
    (found,) = errors(project)
    assert (found["code"], found["source"]) == (code, "t.access.yaml:1")
    assert said in found["message"] + found["suggestion"]


def test_all_errors_come_at_once(project):
    project.contract("a", annotations="table: [", access="grnts: []\ngrants: [{principal: x, privileges: USAGE}]")
    project.contract("b", annotations="policy: loud\ntable:\n  tags: {a-b: c}")
    project.write("c.acess.yaml", "grants: []")
    assert [found["source"] for found in errors(project)] == [
        "a.access.yaml:1",
        "a.access.yaml:2",
        "a.annotations.yaml:1",
        "b.annotations.yaml:1",
        "b.annotations.yaml:3",
        "c.acess.yaml:1",
    ]
    run = project.run("validate")
    assert run.out == ""
    assert "contracts/a.access.yaml:1: error: Unknown key 'grnts'. [unknown-key]\n  Did you mean 'grants'?" in run.err


@pytest.mark.parametrize("command", [["validate"], ["validate-bundle", "contracts/t"]])
@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("t.acess.yaml", "t.access.yaml"),
        ("t.annotation.yml", "t.annotations.yml"),
        ("t.Access.yaml", "t.access.yaml"),
        ("t.access.YAML", "t.access.yaml"),
        ("t.access.ymal", "t.access.yaml"),
        ("t.access.yaml.txt", "t.access.yaml"),
        ("t.access", "t.access.yaml"),
        ("t_access.yaml", "t.access.yaml"),
    ],
)
def test_a_name_that_is_almost_right_is_an_error(project, command, name, meant):
    project.contract()
    project.write(name, "grants: []")
    assert project.json(*command).finding("misnamed-file")["suggestion"] == f"Rename it to {meant}."


@pytest.mark.parametrize(
    "name", ["u_access.yaml", "u.access", "u/access.yaml", "u.masks.yaml", "u.yaml", "u.Access.YAML", "Project.yaml"]
)
def test_a_lone_contract_under_a_wrong_name_is_an_error(project, name):
    project.contract()
    project.write(name, TARGET + "grants: []")
    assert [found["code"] for found in errors(project)] == ["misnamed-file"]


@pytest.mark.parametrize(
    "text",
    [
        "masks: []",
        "grant: []",
        "governance: {grants: []}",
        "source: {annotations: {table: {description: d}}}",
        "columns: {email: {pii: true}}",
    ],
)
def test_governance_in_the_wrong_place_of_an_ingestion_file(project, text):
    project.write("t.ingestion.yaml", TARGET + text)
    assert [(found["code"], found["source"]) for found in errors(project)] == [("unknown-key", "t.ingestion.yaml:2")]


def test_other_files_and_the_pipelines_own_keys_pass(project):
    project.write("t.ingestion.yaml", TARGET + "options: {a: b}\nschemas: {}\nhash_keys: [a]\ntags: [x]\ncolumns: [a]")
    for name in ("connections/db.yaml", "README.md", "t.notes.md", ".hidden/x.acess.yaml", "x.schema.json"):
        project.write(name, "[")
    assert project.json("validate").json["findings"] == []


@pytest.mark.parametrize(
    ("files", "code"),
    [
        ({"t.quality.yaml": "freshness_column: at"}, "bad-rule"),
        ({"project.yaml": "governance: {rules: {direct-user-grants: error}}"}, "unknown-rule"),
        ({"t.environment.yaml": "parameters: {reconciler: {store_evidence: true}}"}, "bad-value"),
        ({"t.environment.yaml": "parameters: {reconciler: {approval: {via: comment}}}"}, "bad-approval"),
        ({"t.environment.yaml": "parameters: {reconciler: {approval: {via: environment}}}"}, "bad-approval"),
        ({"t.environment.yaml": "parameters: {reconciler: {approval: {via: digest, reviewers: a}}}"}, "bad-approval"),
        ({"main.catalog.yaml": "grants: []"}, "no-target"),
        ({"t.environment.yaml": "parameters: {reconciler: {sandbox: {path: x}}}"}, "not-supported"),
        ({"t.environment.yaml": "name: prod", "t.access.yaml": "only_in: prd"}, "unknown-environment"),
        ({"t.access.yaml": "remove:\n  column_masks: email, phone"}, "bad-name"),
        ({"t.access.yaml": f"grants: [{GRANT}, {GRANT[:-1]}, expires: 2020-01-01}}]"}, "duplicate-grant"),
        ({"t.masks.yaml": "a: b"}, "misnamed-file"),
    ],
)
def test_what_would_not_be_enforced_is_never_passed_in_silence(project, files, code):
    project.contract()
    for name, content in files.items():
        project.write(name, content)
    assert project.json("validate").codes == [code]


WORDS = """
target catalog schema table columns tags pii type enabled aliases deprecated since replacement remove_tags grants
principal privileges SELECT expires column_masks column function c.s.f row_filters remove row_filter only_in mode
access annotations operations ownership _metadata contract_version layer defaults adapters databricks schemas
environments default_environment environment parameters reconciler catalogs identities reader sandbox path adapter
freshness_sla_minutes governance rules yes 12 2027-01-01
"""
FRAGMENTS = st.sampled_from(WORDS.split())
DOCUMENTS = st.dictionaries(
    FRAGMENTS,
    st.recursive(
        st.none() | st.booleans() | FRAGMENTS | st.text(max_size=4),
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(FRAGMENTS, inner, max_size=4),
        max_leaves=12,
    ),
    max_size=4,
)
KINDS = ["t.ingestion", "t.annotations", "t.access", "t.operations", "t.quality", "t.environment", "project"]


@settings(max_examples=400)
@given(st.sampled_from(KINDS), DOCUMENTS | st.binary(max_size=40))
def test_any_file_gives_a_result_or_findings_with_a_place(project, name, content):
    project.contract()
    path = project.write(f"{name}.yaml", content)
    try:
        assert len(load(["contracts"]).objects) == 1
    except ReconcilerError as fault:
        assert all(finding.source for finding in fault.findings)
    finally:
        path.unlink()


@pytest.mark.hypothesis  # which the plugin cannot see for itself
def test_any_one_wrong_field_in_the_example_project_is_valid_or_explained(project):
    files = sorted(shutil.copytree(EXAMPLE_PROJECT, project.folder / "contracts").rglob("*.yaml"))

    @settings(max_examples=examples(60, deep=100))
    @given(st.sampled_from(files), st.data())
    def check(path, data):
        sound = path.read_text()
        path.write_text(yaml.safe_dump(mangle(yaml.safe_load(sound), data)))
        try:
            run = project.json("validate")
        finally:
            path.write_text(sound)
        errors = [finding for finding in run.json["findings"] if finding["level"] == "error"]
        assert run.code == bool(errors)
        assert all(finding["source"] for finding in errors)

    check()
