"""A constant that a mask, a row filter or a policy passes to its function."""

import json
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class Constant:
    """It is written as text, which Databricks casts to the parameter's type. So 4 and '4' are the same."""

    text: str
    is_sql: bool = False  # one that no text stands for, such as NULL. It is read, and never written.

    def __str__(self) -> str:
        return f"{'SQL' if self.is_sql else 'constant'} {json.dumps(self.text, ensure_ascii=False)}"

    def encode(self) -> dict[str, object]:
        return {"constant": self.text, **({"is_sql": True} if self.is_sql else {})}

    @classmethod
    def decode(cls, stored: dict[str, Any]) -> "Constant":
        return cls(str(stored["constant"]), bool(stored.get("is_sql")))


Constants = tuple[tuple[int, Constant], ...]  # each with its position among the arguments, from 0


def encode_constants(constants: Constants) -> dict[str, object]:
    """No field if there are none, so that other plans keep their digests."""
    return {"constants": [{"position": at, **each.encode()} for at, each in constants]} if constants else {}


def decode_constants(stored: dict[str, Any]) -> Constants:
    return tuple((int(each["position"]), Constant.decode(each)) for each in stored.get("constants", ()))
