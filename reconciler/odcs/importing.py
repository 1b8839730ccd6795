"""ODCS contracts' tables as drafts of contracts."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from reconciler.contracts.document import Map, as_text
from reconciler.contracts.problems import Problems
from reconciler.expectations.types import is_type
from reconciler.importing.drafts import Choices, Draft, says_pii
from reconciler.importing.naming import InexpressibleError, Naming
from reconciler.importing.parts import Origin
from reconciler.importing.rules import column_sql, expression, foreign_key
from reconciler.importing.yaml_text import number
from reconciler.model import codes
from reconciler.model.findings import Finding, Level, ReconcilerError, Source
from reconciler.model.names import FullName
from reconciler.model.privileges import MODIFY, SELECT
from reconciler.model.spelling import near_miss
from reconciler.model.types import normal_type
from reconciler.odcs.files import ENGINE, TAGS_PROPERTY, OdcsFile, Property, Table, read_odcs
from reconciler.odcs.quality import QualityEntry, accepted
from reconciler.odcs.service_levels import add_service_level, add_team

_PRIVILEGES = {"read": (SELECT,), "write": (SELECT, MODIFY)}
_BOUNDS = {
    "minimum": "at_least",
    "maximum": "at_most",
    "exclusiveMinimum": "greater_than",
    "exclusiveMaximum": "less_than",
}
_CONDITIONS = {"minLength": "length({}) >= {}", "maxLength": "length({}) <= {}", "multipleOf": "{} % {} = 0"}
_HINTS = ("format", "timezone", "defaultTimezone")
_OF_CONTRACTS = {
    *("kind", "apiVersion", "id", "name", "version", "status", "servers", "schema", "description", "tags", "domain"),
    *("dataProduct", "roles", "team", "slaProperties", "slaDefaultElement"),
}
_OF_OBJECTS = {
    *("id", "name", "physicalName", "physicalType", "logicalType", "description", "businessName", "synonyms", "tags"),
    *("properties", "relationships", "quality", "customProperties"),
}
_OF_PROPERTIES = _OF_OBJECTS | {
    *("required", "unique", "primaryKey", "primaryKeyPosition", "classification", "criticalDataElement", "enum"),
    "logicalTypeOptions",
}


class OdcsImport:
    def __init__(self, paths: Sequence[Path], naming: Naming, choices: Choices) -> None:
        """Raises ReconcilerError if any file cannot be imported."""
        self._naming, self._choices, problems = naming, choices, Problems()
        self._files = list(filter(None, (read_odcs(path, choices, problems) for path in paths)))
        self._found: list[Finding] = []
        self.makers = set(map(_maker, self._files))
        first: dict[FullName, Table] = {}
        for table in (table for file in self._files if not _is_retired(file) for table in file.tables):
            if (other := first.setdefault(table.name, table)) is not table:
                message = f"The table {table.name} is also at {other.said.source}."
                problems.error(codes.DUPLICATE_TABLE, table.said.source, message, "Keep it in one contract.")
        known = {role["role"] for file in self._files for role in _roles(file)}
        for role in sorted(choices.roles.keys() - known) if not problems.error_count else ():
            problems.error(codes.USAGE, None, f"No contract has the role {role!r}.", "Correct --role.")
        if problems.error_count:
            raise ReconcilerError(*problems.findings())

    def drafts(self) -> Iterator[Draft]:
        for file in self._files:
            if _is_retired(file):
                self._say(Level.WARNING, "The contract is retired, and is left out.", file.said.at("status"))
                continue
            drafts = {table.name: self._draft(table, file) for table in file.tables}
            for level in file.said.entries("slaProperties"):
                try:
                    add_service_level(level, file, drafts)
                except InexpressibleError as problem:
                    message = f"The service level {level['property']!r} is left out: {problem}."
                    self._say(Level.WARNING, message, level.source)
            self._name_the_rest(file)
            yield from drafts.values()

    def findings(self) -> list[Finding]:
        return self._found

    def _say(self, level: Level, message: str, source: Source, advice: str | None = None) -> None:
        self._found.append(Finding(codes.NOT_IMPORTED, level, message, advice, source=source))

    def _name_the_rest(self, file: OdcsFile) -> None:
        said, description = file.said, file.said.section("description")
        if (status := (said.get("status") or "").lower()) in ("draft", "proposed"):
            self._say(Level.NOTE, f"The contract's status is {status}, and it is imported.", said.at("status"))
        if not said.get("schema"):
            self._say(Level.WARNING, "The contract has no schema, and so no table.", said.source)
        imported = {id(table.said) for table in file.tables}
        for each in (each for each in said.entries("schema") if id(each) not in imported):
            self._say(Level.NOTE, f"The {each['physicalType']} {each['name']!r} is no table.", each.source)
        for role in (role for role in _roles(file) if role["role"] not in self._choices.roles):
            message = f"The role {role['role']!r} is left out: it is not known to be a principal."
            self._say(Level.WARNING, message, role.source, "To grant its access, give --role ROLE=PRINCIPAL.")
        rest = _rest(said, _OF_CONTRACTS)
        is_used = len(file.tables) == 1 and not file.tables[0].said.get("description")
        rest += (f"description.{key}" for key in _rest(description, {"purpose"} if is_used else set()))
        members = said.entries("team") if isinstance(said.get("team"), list) else said.section("team").get("members")
        rest += ["the team's other members"] * any(
            (each.get("role") or "").lower() != "owner" for each in members or ()
        )
        rest += ["the roles' approvers"] * any(key.endswith("Approvers") for role in _roles(file) for key in role)
        if rest:
            self._say(Level.NOTE, f"Contracts do not hold these, which are left out: {', '.join(rest)}.", said.source)

    def _draft(self, table: Table, file: OdcsFile) -> Draft:
        said, top = table.said, file.said
        is_table = (said.get("physicalType") or "table").lower() == "table"
        draft = Draft(table.name, _maker(file), self._naming, self._choices, is_table, top.get("version"))
        purpose = top.section("description").get("purpose") if len(file.tables) == 1 else None
        _describe(said, None, draft, purpose)
        for tag, source in top.names("tags"):
            draft.tag(None, tag, "", source)
        for key, tag in (("domain", "domain"), ("dataProduct", "data_product")):
            if top.get(key):
                draft.tag(None, tag, top[key], top.at(key))
        _name_the_rest(said, _OF_OBJECTS, "The object", draft)
        if "." in (said.get("physicalName") or said["name"]):
            draft.say(Level.NOTE, "Its name has dots, so its parts overrule the server's.", said.source)
        for each in table.properties:
            _add_property(each, file, draft)
        keys = [each for each in table.properties if each.said.get("primaryKey")]
        keys.sort(key=lambda each: int(each.said.get("primaryKeyPosition") or -1) % 10**10)  # -1 goes last
        if keys:
            origin = Origin("The primary key", keys[0].said.at("primaryKey"))
            draft.put(("quality", "primary_key"), [draft.column(each.column) for each in keys], origin)
        for each in (each for each in keys if each.said.get("required") is False):
            message = f"'{each.column}' is not required, but as part of the primary key it may not be NULL."
            draft.say(Level.NOTE, message, each.said.at("required"))
        for holder, column in (*((each.said, each.column) for each in table.properties), (said, None)):
            for position, entry in enumerate(holder.entries("quality"), 1):
                QualityEntry(entry, column, table, draft, position).add()
            for entry in holder.entries("relationships"):
                _add_relationship(entry, column, table, file, draft)
        add_team(top, draft)
        self._add_grants(file, draft)
        return draft

    def _add_grants(self, file: OdcsFile, draft: Draft) -> None:
        roles = [role for role in _roles(file) if role["role"] in self._choices.roles]
        pairs = []
        for role in roles:
            if privileges := _PRIVILEGES.get((role.get("access") or "").lower()):
                pairs += [(self._choices.roles[role["role"]], privilege) for privilege in privileges]
            else:
                draft.leave_out(Origin(f"The role {role['role']!r}", role.source), "its access is not read or write")
        if pairs:
            draft.grant(pairs, roles[0].source)


def _maker(file: OdcsFile) -> str:
    return f"the ODCS contract {file.said.get('id') or file.said.get('name') or Path(file.said.source.file).name}"


def _is_retired(file: OdcsFile) -> bool:
    return (file.said.get("status") or "").lower() == "retired"


def _roles(file: OdcsFile) -> list[Map]:
    return [*file.said.entries("roles"), *(file.server.entries("roles") if file.server else ())]


def _rest(said: Map, read: set[str]) -> list[str]:
    """The keys that say something, and that nothing reads."""
    return [key for key, value in said.items() if key not in read and value and value != "-1"]


def _name_the_rest(said: Map, read: set[str], subject: str, draft: Draft) -> None:
    rest = _rest(said, read)
    rest += [f"the custom property {name!r}" for name, _ in _custom(said) if name != TAGS_PROPERTY]
    if rest:
        # Rules and classes can be among an array's items, or under a misspelt key.
        items = said.section("items")
        is_more = items.keys() - {"name", "logicalType", "physicalType"} or any(near_miss(key, read) for key in rest)
        message = f"{subject} has what contracts do not hold, which is left out: {', '.join(rest)}."
        draft.say(Level.WARNING if is_more else Level.NOTE, message, said.source)


def _custom(said: Map) -> Iterator[tuple[str, object]]:
    return ((str(each.get("property")), each.get("value")) for each in said.entries("customProperties"))


def _valued_tags(said: Map) -> dict[str, str]:
    listed = (value for name, value in _custom(said) if name == TAGS_PROPERTY and isinstance(value, Map))
    return {key: str(as_text(value) or "") for tags in listed for key, value in tags.items()}


def _describe(said: Map, column: str | None, draft: Draft, otherwise: str | None = None) -> None:
    of = f" of '{column}'" if column else ""
    text = said.get("description") or otherwise
    draft.describe(column, "description", text, Origin(f"The description{of}", said.at("description")))
    synonyms = (each.get("synonym") if isinstance(each, Map) else each for each in said.get("synonyms") or ())
    own = {_letters(said["name"]), _letters(said.get("physicalName") or "")}
    names = (name.strip() for name in (said.get("businessName"), *synonyms) if isinstance(name, str))
    aliases = list(dict.fromkeys(name for name in names if _letters(name) not in own))
    draft.describe(column, "aliases", aliases, Origin(f"The business name{of}", said.at("businessName")))
    tags = _valued_tags(said)
    for key, value in sorted(tags.items(), key=lambda tag: tag[0] != "pii"):
        draft.tag(column, key, value, said.at("customProperties"))
    for tag, source in said.names("tags"):
        draft.tag(column, tag, "", source)
    if (label := said.get("classification")) and label != tags.get("sensitivity"):
        draft.tag(column, "classification", label, said.at("classification"))
    if said.get("criticalDataElement"):
        draft.tag(column, "critical_data_element", "", said.at("criticalDataElement"))


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _labels(said: Map, *, deep: bool) -> Iterator[tuple[str, str]]:
    """With those inside an array, since a class goes on the whole of one."""
    yield from (("classification", str(label)) for label in [said.get("classification")] if label)
    yield from ((str(tag), "") for tag in said.get("tags") or () if isinstance(said.get("tags"), list))
    if isinstance(custom := said.get("customProperties"), list):
        yield from ((str(each.get("property")), str(each.get("value"))) for each in custom if isinstance(each, Map))
    inner = said.get("properties") if deep and isinstance(said.get("properties"), list) else ()
    for each in (said.get("items"), *(inner or ())):
        yield from _labels(each, deep=True) if isinstance(each, Map) else ()


def _add_property(each: Property, file: OdcsFile, draft: Draft) -> None:
    said, column = each.said, draft.column(each.column)
    _describe(said, column, draft)
    items = said.get("items")
    for tag, _ in _labels(items, deep=True) if isinstance(items, Map) else ():
        if says_pii(tag):  # a class goes on the whole array
            draft.tag(column, tag, "", said.at("items"))
    draft.classify(column, list(_labels(said, deep=False)), said.source)
    _name_the_rest(said, _OF_PROPERTIES, f"'{column}'", draft)
    draft.require(column, Origin(f"The property {column!r}", said.source))
    own = (entry.section("implementation") for entry in said.entries("quality") if entry.get("engine") == ENGINE)
    is_typed = any("type" in part.section("columns").section(column) for part in own)
    if not is_typed and (data_type := _type(said, file, column, draft)):
        origin = Origin(f"The type of '{column}'", said.at("physicalType"))
        draft.put(("quality", "columns", column, "type"), data_type, origin)

    def origin_of(key: str, holder: Map = said) -> Origin:
        return Origin(f"The rule '{key}' on '{column}'", holder.at(key))

    try:
        if said.get("required"):
            # A struct that is NULL has no fields to require.
            is_nested = each.logical != said["name"]
            where = f"{column_sql(column.rpartition('.')[0])} IS NOT NULL" if is_nested else None
            draft.rule("rules", {"column": column, "nullable": False}, origin_of("required"), where=where)
        if said.get("unique"):
            draft.rule("rules", {"column": column, "unique": True}, origin_of("unique"))
        if said.get("enum"):
            values = accepted([value.get("value") for value in said["enum"]])
            draft.rule("rules", {"column": column, "accepted_values": values}, origin_of("enum"))
    except InexpressibleError as problem:
        draft.leave_unchecked(Origin(f"A rule on '{column}'", said.source), problem)
    options = said.section("logicalTypeOptions")
    # Only for text is a format a rule.
    hints = [key for key in options if key in _HINTS and (key, said.get("logicalType")) != ("format", "string")]
    if hints:
        draft.say(Level.NOTE, f"These options of '{column}' are left out: {', '.join(hints)}.", options.source)
    for key in (key for key in options if key not in hints):
        try:
            _add_option(options, key, column, draft, origin_of(key, options))
        except InexpressibleError as problem:
            draft.leave_unchecked(origin_of(key, options), problem)


def _add_option(options: Map, key: str, column: str, draft: Draft, origin: Origin) -> None:
    value = options[key]
    if value is None or (isinstance(value, bool) and key.startswith("exclusive")):  # 3.0 has a flag beside the bound
        return
    if key in _BOUNDS and isinstance(value, str):
        exclusive = f"exclusive{key.capitalize()}"
        bound = _BOUNDS[exclusive if options.get(exclusive) is True else key]
        draft.rule("rules", {"column": column, bound: number(value)}, origin)
    elif key == "pattern":
        draft.rule("rules", {"column": column, key: value}, origin)
    elif key in _CONDITIONS and re.fullmatch(r"[0-9]{1,18}", str(value)):
        sql = f"{column_sql(column)} IS NULL OR {_CONDITIONS[key].format(column_sql(column), value)}"
        draft.rule("expressions", expression(f"{column}_{key}", sql), origin)
    else:
        raise InexpressibleError("contracts have no rule like it")


def _type(said: Map, file: OdcsFile, column: str, draft: Draft) -> str | None:
    physical, logical = (said.get("physicalType") or "").strip(), said.get("logicalType")
    # A bare decimal would mean (10,0).
    is_bare = physical.lower() in ("decimal", "dec", "numeric", "struct", "array", "map")
    if physical and file.server and not is_bare and is_type(normal_type(physical)):
        return normal_type(physical)
    is_early = file.said["apiVersion"].startswith("v3.0")  # then `date` covers times too
    found = logical if logical in ("string", "boolean", *(() if is_early else ("date", "timestamp"))) else None
    if (stated := physical or logical) and stated.lower() != found:
        why = "Databricks has no exact type of that name" if file.server else "there is no Databricks server"
        how = f"is imported as {found}" if found else "is left out"
        draft.say(Level.NOTE, f"The type {stated} of '{column}' {how}: {why}.", said.source)
    return found


def _add_relationship(said: Map, column: str | None, table: Table, file: OdcsFile, draft: Draft) -> None:
    origin = Origin(f"The relationship to {', '.join(name for name, _ in said.names('to'))}", said.source)
    own = [(table, column)] if column else [file.referred_to(name) for name, _ in said.names("from")]
    theirs = [file.referred_to(name) for name, _ in said.names("to")]
    try:
        if not own or not theirs or not all(end and end[1] for end in (*own, *theirs)):
            raise InexpressibleError("it names something that is no property in this file")
        (children, columns), (parents, referred) = (
            ({end[0].name for end in side if end}, [str(end[1]) for end in side if end]) for side in (own, theirs)
        )
        if children != {table.name} or len(parents) > 1:
            raise InexpressibleError("it is not from its own object to one other")
        draft.rule(
            "foreign_keys", foreign_key(draft, list(map(draft.column, columns)), parents.pop(), referred), origin
        )
    except InexpressibleError as problem:
        draft.leave_unchecked(origin, problem)
