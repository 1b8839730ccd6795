"""The model's own reading of which grants the contracts give, and until when. It follows the manual."""

from datetime import UTC, datetime, timedelta
from fnmatch import fnmatch

from tests.life_cycle.contracts import GLOB, REMOVE, reach_of
from tests.life_cycle.estate import READING, TABLES

FOR_EVER = datetime.max.replace(tzinfo=UTC)


def _end(expires):
    if not expires:
        return FOR_EVER
    end = datetime.fromisoformat(expires)
    return end if end.tzinfo else end.replace(tzinfo=UTC) + timedelta(days=1)


def _matches(securable, name):
    """A schema's name is one grant on the schema, and a glob is one on each table and view."""
    return securable.count(".") == name.count(".") and all(map(fnmatch, securable.split("."), name.split(".")))


def _lines(facts, securable, group):
    for place in (securable, GLOB) if securable in TABLES else (securable,):
        yield facts.get(("grant", place, group), "")
    for fact, line in facts.items():
        if fact[0] == "member" and fact[2] == group:
            _, name, excepted = reach_of(facts, fact[1])
            if _matches(securable, name) and not (excepted and _matches(securable, excepted)):
                yield line


def ends(facts, securable, group):
    """By each privilege that lets the group read: when the last of the lines that give it ends."""
    found = {}
    for privilege, _, expires in (line.partition(" until ") for line in _lines(facts, securable, group)):
        if privilege in READING:
            found[privilege] = max(_end(expires), found.get(privilege, _end(expires)))
    if facts.get(("grant", securable, group)) == REMOVE:
        found.pop("SELECT", None)
    return {} if ("offboarded", group) in facts else found


def gives(facts, securable, group, now):
    return any(end > now for end in ends(facts, securable, group).values())
