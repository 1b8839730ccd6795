"""Reads an ODCS file, and finds the tables and columns that it names."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from reconciler.contracts.document import Map
from reconciler.contracts.parsing import read_document
from reconciler.contracts.problems import Problems
from reconciler.contracts.structure import checked
from reconciler.importing.drafts import Choices
from reconciler.model import codes
from reconciler.model.findings import Source
from reconciler.model.names import FullName, name_parts, object_name_error
from reconciler.model.spelling import suggest

ENGINE = "reconciler"  # of the custom rules that are written in a quality file's own keys
TAGS_PROPERTY = "databricksTags"  # the standard's tags have no values
_NOT_TABLES = ("topic", "file")


class Property(NamedTuple):
    logical: str  # dotted, if it is inside another
    column: str
    said: Map


@dataclass(frozen=True)
class Table:
    name: FullName
    said: Map

    @cached_property
    def properties(self) -> list[Property]:
        def inside(holder: Map, logical: str, column: str) -> Iterator[Property]:
            for said in holder.entries("properties"):
                found = Property(logical + said["name"], column + (said.get("physicalName") or said["name"]), said)
                yield found
                yield from inside(said, f"{found.logical}.", f"{found.column}.")

        return list(inside(self.said, "", ""))

    def column(self, name: object) -> str | None:
        """The standard refers by logical name, and many files by the physical one."""
        by_name = {each.column.lower(): each.column for each in self.properties}
        by_name |= {each.logical.lower(): each.column for each in self.properties}
        return by_name.get(str(name).lower())


class OdcsFile(NamedTuple):
    said: Map
    server: Map | None  # the chosen one, if it is Databricks
    tables: list[Table]

    def referred_to(self, reference: str) -> tuple[Table, str | None] | None:
        """By `object`, `object.property` or `schema/ID/properties/ID`. Another file is never fetched."""
        steps = reference.strip().lstrip("/").split("/")
        for table in self.tables:
            if steps[::2] == ["schema", "properties"] and len(steps) == 4 and table.said.get("id") == steps[1]:
                return next(
                    ((table, each.column) for each in table.properties if each.said.get("id") == steps[3]), None
                )
        text = reference.strip().lower()
        for key in ("name", "physicalName"):
            for table in (each for each in self.tables if each.said.get(key)):
                if text == (name := table.said[key].lower()):
                    return table, None
                if text.startswith(f"{name}.") and (column := table.column(text[len(name) + 1 :])):
                    return table, column
        return None


def read_odcs(path: Path, choices: Choices, problems: Problems) -> OdcsFile | None:
    """None with the reason in `problems`."""
    before = problems.error_count
    said = read_document(path, Source(path.as_posix(), 1), problems)
    if said is None:
        return None
    if why := _why_not_v3(said):
        advice = "Give a file with `kind: DataContract` and `apiVersion: v3.x`."
        problems.error(codes.BAD_INPUT, said.at("apiVersion"), f"This is not an ODCS v3 contract: {why}.", advice)
        return None
    checked(said, "odcs-input", problems)
    if problems.error_count > before:
        return None
    server = _server(said, choices, problems)
    if problems.error_count > before:
        return None
    objects = [each for each in said.entries("schema") if (each.get("physicalType") or "").lower() not in _NOT_TABLES]
    named = [(_name(each, server or Map(said.at("servers")), choices, problems), each) for each in objects]
    return OdcsFile(said, server, [Table(name, each) for name, each in named if name])


def _why_not_v3(said: Map) -> str | None:
    if "dataContractSpecification" in said:
        return "it is in the older Data Contract Specification"
    if said.get("kind") != "DataContract":
        return "its kind is not DataContract"
    version = said.get("apiVersion")
    return None if str(version).startswith("v3.") else f"its apiVersion is {version or 'missing'}"


def _server(said: Map, choices: Choices, problems: Problems) -> Map | None:
    servers = [each for each in said.entries("servers") if (each.get("type") or "").lower() == "databricks"]
    names = [each.get("server") or "" for each in servers]
    if choices.server and choices.server not in names and (servers or not (choices.catalog and choices.schema)):
        advice = suggest(choices.server, names) or (f"It has: {', '.join(names)}." if names else _NAME_THEM)
        problems.error(codes.USAGE, said.at("servers"), f"It has no Databricks server {choices.server!r}.", advice)
    elif len(servers) > 1 and not choices.server:
        message = f"It has several Databricks servers: {', '.join(names)}."
        problems.error(codes.USAGE, said.at("servers"), message, "Choose one with --server.")
    return next((each for each in servers if choices.server in (None, each.get("server"))), None)


_NAME_THEM = "Give --catalog and --schema."


def _name(said: Map, server: Map, choices: Choices, problems: Problems) -> FullName | None:
    key = "physicalName" if said.get("physicalName") else "name"
    own = [(part, said.at(key)) for part in name_parts(said[key])]
    given = {"catalog": choices.catalog, "schema": choices.schema}
    stated = [*[(server.get(level), server.at(level)) for level in given][: max(3 - len(own), 0)], *own]
    parts = [(flag or part, source) for flag, (part, source) in zip((*given.values(), None), stated[-3:], strict=True)]
    for part, source in parts:
        if part is None:
            message = "It has no Databricks server that names a catalog and a schema."
            problems.error(codes.NO_TARGET, server.source, message, _NAME_THEM)
            return None
        if problem := "has more than three parts" if len(own) > 3 else object_name_error(part):
            advice = "Correct it, or give --catalog and --schema. Variables are not filled in."
            problems.error(codes.BAD_NAME, source, f"The name {part!r} {problem}.", advice)
            return None
    return FullName.of([str(part).lower() for part, _ in parts])
