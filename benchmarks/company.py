"""Generates an estate with many people: a tree of groups, their users, masked tables, and as many views over those."""

import random
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from estate import OWNER, READER, catalog, seed

ADMIN = "admin@example.com"
VIEW_PREFIX = "main.people.view_"

_PII = ("email", "phone", "name")
_MASK = "main.people.hide"
_VIEWS = (
    "SELECT id, email AS contact, upper(name) AS who FROM {table}",
    "SELECT a.id, b.email AS contact, a.phone AS who FROM {table} a JOIN {previous_table} b ON a.id = b.id",
    "SELECT * FROM {previous_view}",
    "SELECT v.id, v.contact, t.region AS who FROM {previous_view} v JOIN {table} t ON v.id = t.id",
)


@dataclass(frozen=True)
class Company:
    work: Path
    groups: int
    users: int
    tables: int

    @property
    def folder(self) -> Path:
        return self.work / f"people-{self.groups}-{self.users}-{self.tables}"

    def sandbox(self, *, granted: bool) -> Path:
        """The contracts give the root group SELECT on the schema. Without that grant, nothing else differs."""
        if not self.folder.exists():
            self._generate()
        return self.folder / ("granted.duckdb" if granted else "before.duckdb")

    def _generate(self) -> None:
        draft = self.work / "draft-people"
        shutil.rmtree(draft, ignore_errors=True)
        (draft / "contracts").mkdir(parents=True)
        for name, text in self._contracts():
            (draft / "contracts" / f"{name}.yaml").write_text(text, encoding="utf-8")
        before, granted = draft / "before.duckdb", draft / "granted.duckdb"
        seed(before, self._principals())
        seed(before, self._objects(), "--as", OWNER)
        shutil.copy(before, granted)
        seed(granted, [f"GRANT SELECT ON SCHEMA main.people TO {self._group(0)}"], "--as", OWNER)
        draft.rename(self.folder)

    def _group(self, number: int) -> str:
        return f"group_{number % self.groups:04}"

    def _principals(self) -> Iterator[str]:
        yield from catalog()
        members: list[list[str]] = [[] for _ in range(self.groups)]
        chance = random.Random(0)
        for number in range(self.users):
            yield f"CREATE USER `user_{number:05}@example.com`"
            for group in chance.sample(members, min(3, self.groups)):
                group.append(f"USER `user_{number:05}@example.com`")
        for number in reversed(range(self.groups)):  # children first
            yield f"CREATE GROUP {self._group(number)} {' '.join(members[number])}"
            if number:
                members[(number - 1) // 10].append(f"GROUP {self._group(number)}")

    def _objects(self) -> Iterator[str]:
        yield "CREATE SCHEMA main.people"
        body = f"CASE WHEN is_account_group_member('{self._group(1)}') THEN value ELSE '***' END"
        yield f"CREATE FUNCTION {_MASK}(value STRING) RETURNS STRING RETURN {body}"
        yield f"GRANT EXECUTE ON FUNCTION {_MASK} TO `{READER}`"
        masked = ", ".join(f"{column} STRING MASK {_MASK}" for column in _PII)
        for number in range(self.tables):
            table, view = f"main.people.table_{number:05}", f"{VIEW_PREFIX}{number:05}"
            yield f"CREATE TABLE {table} (id INT, region STRING, {masked})"
            for column in _PII:
                tags = f"'pii' = 'true', 'pii_type' = '{column}', 'sensitivity' = 'internal'"
                yield f"ALTER TABLE {table} ALTER COLUMN {column} SET TAGS ({tags})"
            yield f"GRANT SELECT ON TABLE {table} TO {self._reader_of(number)}"
            query = _VIEWS[number % len(_VIEWS)].format(
                table=table,
                previous_table=f"main.people.table_{number - 1:05}",
                previous_view=f"{VIEW_PREFIX}{number - 1:05}",
            )
            yield f"CREATE VIEW {view} AS {query}"
            yield f"GRANT SELECT ON VIEW {view} TO {self._reader_of(number + 50)}"

    def _reader_of(self, number: int) -> str:
        """One of the last hundred groups, which in a large tree are leaves."""
        return self._group(-1 - number % 100)

    def _contracts(self) -> Iterator[tuple[str, str]]:
        grant = "grants:\n  - principal: {}\n    privileges: [SELECT]\n".format
        pii = "".join(f"  {column}:\n    pii: {{type: {column}, sensitivity: internal}}\n" for column in _PII)
        masks = "".join(f"  - column: {column}\n    function: {_MASK}\n" for column in _PII)
        yield "people.schema", f"target: {{catalog: main, schema: people}}\n{grant(self._group(0))}"
        for number in range(self.tables):
            table = f"table_{number:05}"
            target = f"target: {{catalog: main, schema: people, table: {table}}}\n"
            yield f"{table}.annotations", f"{target}columns:\n{pii}"
            yield f"{table}.access", f"{target}{grant(self._reader_of(number))}column_masks:\n{masks}"
