"""A change's `before` and `after` as JSON, in both directions."""

import hashlib
import json
from typing import Any

from reconciler.model import codes
from reconciler.model.changes import Change, Kind, Value
from reconciler.model.findings import ReconcilerError, error
from reconciler.model.functions import Definition, Parameter
from reconciler.model.names import FullName, fold
from reconciler.model.policies import Condition, Policy
from reconciler.model.securables import SecurableType
from reconciler.model.state import Binding

_COLUMNS_FIELD = {Kind.MASK: "using_columns", Kind.ROW_FILTER: "columns"}


def encode_value(kind: Kind, value: Value) -> object:
    if isinstance(value, Binding):
        return {"function": str(value.function), _COLUMNS_FIELD[kind]: list(value.columns)}
    if isinstance(value, Definition):
        parameters = [parameter._asdict() for parameter in value.parameters]
        return {"parameters": parameters, "returns": value.returns, "body": value.body, "description": value.comment}
    if isinstance(value, Policy):
        return {
            "type": value.type,
            "function": value.function and str(value.function),
            "to": list(value.to),
            "except": list(value.exempt),
            "when": _encode_term(value.when),
            "arguments": list(map(_encode_term, value.arguments)),
            "also_matches": list(map(_encode_term, value.also_matches)),
            "description": value.comment,
        }
    return value


def decode_value(kind: Kind, value: Any) -> Value:
    if not isinstance(value, dict):
        return None if value is None else str(value)
    if kind is Kind.FUNCTION:
        parameters = tuple(Parameter(each["name"], each["type"]) for each in value["parameters"])
        return Definition(parameters, value["returns"], value["body"], value["description"])
    if kind is Kind.POLICY:
        return Policy(
            value["type"],
            value["function"] and decode_name(value["function"], SecurableType.FUNCTION),
            tuple(value["to"]),
            tuple(value["except"]),
            _decode_condition(value["when"]),
            tuple(term["constant"] if "constant" in term else _decode_condition(term) for term in value["arguments"]),
            tuple(map(_decode_condition, value["also_matches"])),
            value["description"],
        )
    return Binding(decode_name(value["function"], SecurableType.FUNCTION), tuple(value[_COLUMNS_FIELD[kind]]))


def decode_name(text: str, securable_type: str | None = None) -> FullName:
    """With no type, the number of parts tells a catalog, a schema and a table apart."""
    try:
        return FullName.of(text.split("."), SecurableType(securable_type) if securable_type else None)
    except ValueError as problem:
        advice = "The file is damaged, or a newer reconciler wrote it."
        raise ReconcilerError(error(codes.BAD_PLAN, f"A stored name cannot be read: {problem}.", advice)) from None


def opening_id(change: Change) -> str:
    """Equal for changes that leave the same thing in the same state. Ledgers and pull requests store it."""
    place = (change.kind, change.securable.type, str(change.securable), fold(change.column or ""))
    key = change.key if change.kind is Kind.TAG else fold(change.key or "")
    text = json.dumps([*place, key, encode_value(change.kind, change.after)], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _encode_term(term: Condition | str) -> dict[str, object]:
    if isinstance(term, str):
        return {"constant": term}
    return {"tags": dict(term.tags)} if term.text is None else {"condition": term.text}


def _decode_condition(term: dict[str, Any]) -> Condition:
    return Condition(text=term["condition"]) if "condition" in term else Condition.of(term.get("tags", {}))
