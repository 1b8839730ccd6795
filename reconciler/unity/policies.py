"""Reads a policy from the REST API's JSON, whose conditions are SQL text."""

from functools import cache
from typing import TYPE_CHECKING

from reconciler.model.names import METASTORE, FullName
from reconciler.model.policies import Attached, Condition, Policy, TagTests, tag_tests
from reconciler.model.sql_text import parsed
from reconciler.unity.api import Json
from reconciler.unity.constants import read_constant
from reconciler.unity.errors import UnityError

if TYPE_CHECKING:
    from sqlglot.expressions import Expr

_TAG_TESTS = {("hastag", 1), ("hastagvalue", 2)}


def attached(info: Json) -> Attached:
    try:
        on_metastore = info["on_securable_type"].lower() == METASTORE.type
        place = METASTORE if on_metastore else FullName.of(info["on_securable_fullname"].lower().split("."))
        return Attached(place, info["name"], _policy(info))
    except (KeyError, IndexError, AttributeError, TypeError, ValueError):
        raise UnityError(f"the policy {info.get('name')!r} cannot be understood") from None


def _policy(info: Json) -> Policy:
    kind = info["policy_type"].lower().removeprefix("policy_type_")
    options = info.get(kind) or {}
    matches = [
        (each.get("alias", "").lower(), _read_condition(each["condition"])) for each in info.get("match_columns") or ()
    ]
    using = [*([{"alias": options["on_column"]}] if "on_column" in options else []), *(options.get("using") or ())]
    aliases = [each.get("alias", "").lower() for each in using]
    arguments = (
        dict(matches)[alias] if alias else read_constant(str(each.get("constant", each)))
        for alias, each in zip(aliases, using, strict=True)
    )
    return Policy(
        kind,
        FullName.of_function(options["function_name"]) if "function_name" in options else None,
        tuple(sorted(info.get("to_principals") or ())),
        tuple(sorted(info.get("except_principals") or ())),
        _read_condition(info["when_condition"]) if info.get("when_condition") else Condition(),
        tuple(arguments),
        tuple(condition for alias, condition in matches if not alias or alias not in aliases),
        info.get("comment") or None,
    )


@cache
def _read_condition(text: str) -> Condition:
    tree = parsed(text)
    try:
        condition = _condition(tree) if tree else Condition(text=text)
    except RecursionError:
        return Condition(text=text)
    return condition if condition.text is None else Condition((), text, condition.operator, condition.operands)


def _condition(node: "Expr") -> Condition:
    from sqlglot import exp

    node = node.unnest()
    if isinstance(node, exp.Anonymous) and (node.name.lower().replace("_", ""), len(node.expressions)) in _TAG_TESTS:
        texts = [each.name for each in node.expressions if each.is_string]
        if len(texts) == len(node.expressions):
            return Condition.of({texts[0]: texts[1] if len(texts) == 2 else None})
    if isinstance(node, exp.Not):
        inner = _condition(node.this)
        if inner.text is None and not (inner.tags and inner.unless):
            return Condition(inner.unless, unless=inner.tags)
        return Condition(text="", operator="not", operands=(inner,))
    if not isinstance(node, exp.And | exp.Or):
        return Condition(text="")
    left, right = _condition(node.left), _condition(node.right)
    joined = _joined(left, right, both=isinstance(node, exp.And)) if left.text is right.text is None else None
    return joined or Condition(text="", operator=node.key, operands=(left, right))


def _joined(left: Condition, right: Condition, *, both: bool) -> Condition | None:
    """As a contract would have it, however it is bracketed and wherever NOT stands. None if no contract can."""
    if not both and (left.tags or right.tags) and (left.unless or right.unless):
        return None
    tags, unless = _merged(left.tags, right.tags, both=both), _merged(left.unless, right.unless, both=not both)
    return None if tags is None or unless is None else Condition(tags, unless=unless)


def _merged(left: TagTests, right: TagTests, *, both: bool) -> TagTests | None:
    fits = dict(left).keys().isdisjoint(dict(right)) if both else len(dict(left + right)) == 1
    return tag_tests(left + right) if fits or not left or not right else None
