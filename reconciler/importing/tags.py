"""Folds the tags that contracts derive back into `aliases`, `pii` and `deprecated`."""

from collections.abc import Mapping
from itertools import count, takewhile
from typing import Any

from reconciler.importing.yaml_text import Inline
from reconciler.resources import satisfies

_LONGEST_INLINE = 80


def folded(tags: Mapping[str, str], *, on_column: bool) -> dict[str, Any]:
    """Only a whole set folds: `pii: true` alone would add the two tags that it implies."""
    rest = dict(tags)
    part: dict[str, Any] = {}
    if keys := list(takewhile(rest.get, (f"alias_{number}" for number in count(1)))):
        part["aliases"] = [rest.pop(key) for key in keys]
    pii = Inline(type=rest.get("pii_type"), sensitivity=rest.get("sensitivity"))
    if (
        on_column
        and rest.get("pii") in ("true", "false")
        and satisfies("annotations", {"columns": {"c": {"pii": pii}}})
    ):
        part["pii"] = pii if rest.pop("pii") == "true" else Inline(enabled=False, **pii)
        del rest["pii_type"], rest["sensitivity"]
    if rest.get("deprecated") == "true" and rest.get("deprecated_since") and rest.get("deprecated_replacement"):
        del rest["deprecated"]
        fields = [field for field in ("since", "replacement", "removal_date") if rest.get(f"deprecated_{field}")]
        part["deprecated"] = Inline({field: rest.pop(f"deprecated_{field}") for field in fields})
    return part | plain(rest)


def plain(tags: Mapping[str, str]) -> dict[str, Any]:
    values = {key: {"true": True, "false": False}.get(tags[key], tags[key]) for key in sorted(tags)}
    return {"tags": Inline(values) if len(str(values)) <= _LONGEST_INLINE else values} if values else {}
