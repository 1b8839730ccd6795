"""An ODCS contract's team and service levels as operations files."""

import re
from collections.abc import Mapping
from decimal import Decimal

from reconciler import clock
from reconciler.contracts.document import Map
from reconciler.importing.drafts import Draft
from reconciler.importing.naming import InexpressibleError
from reconciler.importing.parts import Origin
from reconciler.model.names import FullName
from reconciler.odcs.files import OdcsFile, Table

_SECONDS = {
    **dict.fromkeys(("s", "sec", "second"), 1),
    **dict.fromkeys(("m", "min", "minute"), 60),
    **dict.fromkeys(("h", "hr", "hour"), 3600),
    **dict.fromkeys(("d", "day"), 86_400),
    **dict.fromkeys(("w", "week"), 7 * 86_400),
    **dict.fromkeys(("mo", "month"), 30 * 86_400),
    **dict.fromkeys(("y", "yr", "year"), 365 * 86_400),
}
FREQUENCIES = {"hourly": "hour", "daily": "day", "weekly": "week", "monthly": "month"}
_AMOUNT = r"[0-9]{1,9}(?:\.[0-9]{1,9})?"
_DURATION = re.compile(
    "P(?=.)(?:(?P<y>#)Y)?(?:(?P<mo>#)M)?(?:(?P<w>#)W)?(?:(?P<d>#)D)?"
    "(?:T(?:(?P<h>#)H)?(?:(?P<m>#)M)?(?:(?P<s>#)S)?)?".replace("#", _AMOUNT)
)


def add_team(said: Map, draft: Draft) -> None:
    team, origin = said.section("team"), Origin("The team", said.at("team"))
    members = said.entries("team") if isinstance(said.get("team"), list) else team.entries("members")
    today = clock.today().isoformat()
    owners = [
        each["username"]
        for each in members
        if each.get("username") and (each.get("role") or "").lower() == "owner"
        if (each.get("dateOut") or today) >= today
    ]
    for key, value in (("technical_owner", team.get("name")), ("owners", owners)):
        if value:
            draft.put(("operations", key), value, origin)


def add_service_level(level: Map, file: OdcsFile, drafts: Mapping[FullName, Draft]) -> None:
    """Raises InexpressibleError."""
    word, origin = level["property"].lower(), Origin(f"The service level {level['property']!r}", level.source)
    if word not in ("latency", "ly", "freshness", "frequency", "fy"):
        raise InexpressibleError("contracts have nothing like it")
    seconds = _seconds(level)
    elements = level.get("element") or file.said.get("slaDefaultElement")
    places = [(table, None) for table in file.tables] if not elements else []
    found = [_place(each, file) for each in elements.split(",")] if elements else []
    for table, column in (*places, *found):
        draft = drafts[table.name]
        if word in ("frequency", "fy"):
            frequency = next((each for each, unit in FREQUENCIES.items() if _SECONDS[unit] == seconds), None)
            if frequency is None:
                raise InexpressibleError("it is not once an hour, a day, a week or a month")
            draft.put(("operations", "expected_frequency"), frequency, origin)
        elif seconds % 60 or not seconds:
            raise InexpressibleError("it is not a whole number of minutes")
        elif draft.put(("operations", "freshness_sla_minutes"), int(seconds // 60), origin) and column:
            draft.put(("quality", "freshness_column"), draft.column(column), origin)


def _place(element: str, file: OdcsFile) -> tuple[Table, str | None]:
    only = file.tables[0] if len(file.tables) == 1 else None
    found = file.referred_to(element) or (only and file.referred_to(f"{only.said['name']}.{element.strip()}"))
    if not found:
        raise InexpressibleError(f"its element {element.strip()!r} is not in this contract")
    return found


def _seconds(level: Map) -> Decimal:
    value, unit = str(level.get("value")).strip(), (level.get("unit") or "").strip()
    if duration := _DURATION.fullmatch(value):
        return sum((Decimal(n) * _SECONDS[key] for key, n in duration.groupdict().items() if n), Decimal(0))
    found = re.fullmatch(rf"({_AMOUNT})\s*([a-z]+?)(?:(?<=[a-z]{{2}})s)?", f"{value}{unit}".lower())
    if not found or found[2] not in _SECONDS or unit == "M":
        raise InexpressibleError(f"{f'{value} {unit}'.strip()!r} is not a length of time")
    return Decimal(found[1]) * _SECONDS[found[2]]
