"""The data that ships with the package: projects and workflows to copy, and the JSON Schemas with their validators."""

import json
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jsonschema_rs

if TYPE_CHECKING:
    from jsonschema import ValidationError
    from jsonschema.protocols import Validator

_PACKAGE = Path(__file__).parent
# A wheel carries the data under _data; a checkout has it beside the package.
_DATA = _PACKAGE / "_data" if (_PACKAGE / "_data").is_dir() else _PACKAGE.parent
_BASE_URI = "file:///schemas/"

EXAMPLE_PROJECT = _DATA / "contracts"
STARTER = _DATA / "starter"
WORKFLOWS = _DATA / ".github/workflows"


def satisfies(kind: str, document: Any) -> bool:
    """Fast, so it is asked of every file."""
    return _fast_validator(kind).is_valid(document)


def schema_errors(kind: str, document: Any) -> Iterator["ValidationError"]:
    """Slow but detailed, so it is asked only of files that fail."""
    return iter(_explaining_validator(kind).iter_errors(document))


@cache
def schema_keys(kind: str, definition: str | None = None) -> tuple[str, ...]:
    schema = _schemas()[_uri(kind)]
    return tuple((schema["$defs"][definition] if definition else schema)["properties"])


def _uri(kind: str) -> str:
    return f"{_BASE_URI}{kind}.schema.json"


@cache
def _schemas() -> dict[str, Any]:
    return {_BASE_URI + path.name: json.loads(path.read_bytes()) for path in (_DATA / "schemas").glob("*.schema.json")}


@cache
def _fast_validator(kind: str) -> "jsonschema_rs.Validator":
    registry = jsonschema_rs.Registry(list(_schemas().items()))
    return jsonschema_rs.validator_for({"$ref": _uri(kind)}, registry=registry)


@cache
def _explaining_validator(kind: str) -> "Validator":
    from jsonschema import Draft202012Validator
    from referencing import Registry, Resource

    registry: Registry[Any] = Registry().with_resources(
        (uri, Resource.from_contents(schema)) for uri, schema in _schemas().items()
    )
    return Draft202012Validator({"$ref": _uri(kind)}, registry=registry)
