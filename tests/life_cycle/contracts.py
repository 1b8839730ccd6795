"""A project as a flat mapping of facts, so that any two edits merge and each can be reverted, and its YAML files."""

from collections import defaultdict
from typing import NamedTuple

import yaml

from tests.life_cycle.estate import FUNCTIONS, GOVERNED, ROLES, SCHEMA

GLOB = f"{SCHEMA}.*"  # the place of the grants file's lines
REMOVE = "remove"  # as a fact's value: it must not be there
REVIEWERS = ("ana", "ben")


class Setup(NamedTuple):
    """What stays the same throughout a life."""

    ledger: bool
    planner: bool = False
    max_age_days: int | None = None


def edited(facts, edit):
    """In an edit, None deletes the line."""
    return {fact: value for fact, value in (facts | edit).items() if value is not None}


def reach_of(facts, role):
    """Its key (`read` or `write`), the name under that key, and its `except` or None."""
    return facts.get(("reach", role), ("read", GOVERNED[0], None))


def _tree():
    return defaultdict(_tree)


def _plain(value):
    return {key: _plain(each) for key, each in value.items()} if isinstance(value, dict) else value


class _Files:
    """Each public method writes the facts of its name. It takes the rest of the fact, and then the value."""

    def __init__(self):
        self.documents = _tree()
        self.governance = self.documents["project"]["governance"]

    def _of(self, place, kind):
        if place == GLOB:
            self.documents["shared.grants"]["tables"] = [GLOB]
            return self.documents["shared.grants"]
        parts = place.split(".")
        document = self.documents[f"{parts[-1]}.{'schema' if place == SCHEMA else kind}"]
        document["target"] = dict(zip(("catalog", "schema", "table"), parts, strict=False))
        return document

    def _annotations(self, table, column):
        document = self._of(table, "annotations")
        return document["columns"][column] if column else document["table"]

    def grant(self, place, group, value):
        """The value is a privilege, or one with its last day or its end."""
        access = self._of(place, "access")
        privilege, _, expires = ("SELECT" if value == REMOVE else value).partition(" until ")
        line = {"principal": group, "privileges": [privilege]} | ({"expires": expires} if expires else {})
        (access["remove"] if value == REMOVE else access).setdefault("grants", []).append(line)

    def member(self, role, group, value):
        """The value is as a grant's, and always of SELECT."""
        expires = value.partition(" until ")[2]
        line = {"principal": group, "expires": expires, "reason": "Audit"} if expires else group
        self.documents[f"{role}.role"].setdefault("members", []).append(line)

    def reach(self, role, value):
        key, name, excepted = value
        self.documents[f"{role}.role"].update({key: [name]} | ({"except": [excepted]} if excepted else {}))
        self.documents[f"{role}.role"].setdefault("members", [])

    def offboarded(self, group, _):
        self.governance.setdefault("offboarded", []).append(group)

    def exclusive(self, table, _):
        access = self._of(table, "access")
        access.setdefault("grants", [])
        access["revoke_unmanaged"] = True

    def on_drift(self, table, value):
        self._of(table, "access")["on_drift"] = value

    def owner(self, table, group):
        self._of(table, "access")["owner"] = group

    def mask(self, table, column, function):
        access = self._of(table, "access")
        if function == REMOVE:
            access["remove"].setdefault("column_masks", []).append(column)
        else:
            access.setdefault("column_masks", []).append({"column": column, "function": f"main.security.{function}"})

    def row_filter(self, table, function):
        access = self._of(table, "access")
        if function == REMOVE:
            access["remove"]["row_filter"] = True
        else:
            access["row_filters"] = [{"name": "rows", "function": f"main.security.{function}", "columns": ["region"]}]

    def policy(self, value):
        """The value is whom it spares and the zone that it is for, and either may be None."""
        schema = self._of(SCHEMA, "access")
        if value == REMOVE:
            schema["remove"]["policies"] = ["phones"]
            return
        spared, zone = value
        policy = {"name": "phones", "type": "column_mask", "function": "main.security.veil", "to": ["account users"]}
        policy |= {"match": {"kind": "phone"}} | ({"except": [spared]} if spared else {})
        schema["policies"] = [policy | ({"when": {"zone": zone}} if zone else {})]

    def function(self, name, body):
        self.documents[f"{name}.function"] = {
            "target": {"catalog": "main", "schema": "security", "function": name},
            "parameters": [{"name": "v", "type": FUNCTIONS[name].takes}],
            "returns": FUNCTIONS[name].returns,
            "body": body,
            "owner": ROLES["elevated"],
            "grants": [{"principal": ROLES["reader"], "privileges": ["EXECUTE"]}],
        }

    def tag(self, table, column, key, value):
        if value == REMOVE:
            self._annotations(table, column).setdefault("remove_tags", []).append(key)
        else:
            self._annotations(table, column)["tags"][key] = value

    def pii(self, table, column, sensitivity):
        self._annotations(table, column)["pii"] = sensitivity != "none" and {"sensitivity": sensitivity}

    def description(self, table, text):
        self._annotations(table, None)["description"] = text

    def not_null(self, table, value):
        self._of(table, "quality").update(constraints=True, columns={"badge": {"nullable": value == REMOVE}})

    def rule(self, code, level):
        self.governance["rules"][code] = level

    def waiver(self, table, until):
        waiver = {"code": "pii-unmasked", "securable": table, "reason": "Migration", "until": until}
        self.governance.setdefault("waivers", []).append(waiver)

    def readme(self, _):
        """It changes no contract."""


def files(facts, setup):
    """By path in the repository."""
    written = _Files()
    for table in GOVERNED:
        written.tag(table, None, "domain", "sales")
    facts = facts | {("reach", fact[1]): reach_of(facts, fact[1]) for fact in facts if fact[0] == "member"}
    for fact in sorted(facts, key=str):
        getattr(written, fact[0])(*fact[1:], facts[fact])
    written.documents["project"]["environments"] = {"prod": "prod.environment.yaml"}
    written.documents["prod.environment"] = {"name": "prod", "parameters": {"reconciler": _settings(setup)}}
    texts = {f"contracts/{name}.yaml": yaml.safe_dump(_plain(each)) for name, each in written.documents.items()}
    return texts | {"README.md": facts.get(("readme",), "")}


def _settings(setup):
    approval = {"via": "comment", "reviewers": list(REVIEWERS)}
    return {
        "identities": {role: [group] for role, group in ROLES.items()},
        "approval": approval | ({"max_age_days": setup.max_age_days} if setup.max_age_days else {}),
        "comments": "elevated",
    } | ({"ledger": {"catalog": "ops", "schema": "ledger"}} if setup.ledger else {})
