"""The judgement of names. All names here are made up and model-labelled."""

import pytest

from benchmarks.pii_names import SETS, judged
from reconciler.analysis.classify.suspects import suspects_in
from reconciler.analysis.classify.vocabulary import DETECTED, OF_PEOPLE, TYPES
from reconciler.model.names import FullName
from reconciler.model.state import LiveObject, TagId
from reconciler.resources import satisfies


def types_in(table, columns, comments=(), tags=()):
    spelt, types = {name.lower(): name for name in columns}, {name.lower(): kind for name, kind in columns.items()}
    tagged = {TagId(column, key): value for column, key, value in tags}
    live = LiveObject(
        FullName("main", "s", table), columns=spelt, column_types=types, comments=dict(comments), tags=tagged
    )
    return {".".join(path): suspect.pii_type for path, suspect in suspects_in(live, None).items()}


def test_the_tuning_set_is_judged_as_labelled():
    labelled, found, _ = judged(SETS / "tuning.txt")
    assert found == labelled != set()


def test_a_rule_takes_every_type_that_is_proposed():
    types = {*TYPES, *OF_PEOPLE.values(), *DETECTED.values()}
    assert satisfies("classify", {"rules": [{"columns": ["a.b.c.d"], "pii": {"type": each}} for each in types]})


@pytest.mark.parametrize(
    ("name", "comment", "expected"),
    [
        ("c1", "The customer's e-mail address, in lower case.", "email"),
        ("c1", "Date of birth", "birth_date"),
        ("c1", "Name of the employee", "name"),
        ("c1", "Name of the table", None),
        ("c1", "Whether we may use the e-mail address", None),
        ("c1", "Template for the email", None),
        ("c1", "Number of emails", None),
        ("address_id", "Billing address", None),
    ],
)
def test_comments(name, comment, expected):
    assert types_in("t", {name: "string"}, {name: comment}).get(name) == expected


def test_fields_take_their_struct_as_context():
    columns = {
        "buyer": "struct<name:string,homephone:string,tier:string,address:struct<city:string>>",
        "items": "array<struct<name:string,sku:string>>",
        "store": "struct<phone:string,address:struct<street:string>>",
        "email": "struct<value:string,verified:boolean>",
        "phones": "array<string>",
    }
    assert types_in("orders", columns) == {
        "buyer.name": "name",
        "buyer.homephone": "phone",
        "buyer.address.city": "address",
        "email.value": "email",
        "phones": "phone",
    }


def test_databricks_tags_outrank_names_and_a_pii_tag_settles_a_column():
    columns = dict.fromkeys(("phone", "x", "email", "ssn"), "string")
    tags = [("phone", "class.us_ssn", ""), ("x", "class.new", ""), ("email", "pii", "false"), ("ssn", "PII", "")]
    assert types_in("t", columns, tags=tags) == {"phone": "ssn", "x": "unknown"}
