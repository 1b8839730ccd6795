"""Generates bundles, and sandboxes that hold their tables. What is already in the folder is used again."""

import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from processes import RECONCILER, run

OWNER = "owner@example.com"
READER = "reader@example.com"
TOUCHED = "table_00000"

_SCHEMAS = [f"area_{number:02}" for number in range(20)]
_COLUMNS = [f"field_{number:02}" for number in range(20)]
_MASKED = _COLUMNS[:2]
_GROUPS = ["analysts", "auditors", "engineers", "support"]
_MASK = f"main.{_SCHEMAS[0]}.hide"
_GIT = ("git", "-c", "user.name=bench", "-c", "user.email=bench@example.com", "-c", "gc.auto=0")


@dataclass(frozen=True)
class Estate:
    work: Path
    size: int

    @property
    def folder(self) -> Path:
        return self.work / str(self.size)

    def contracts(self) -> Path:
        folder, draft = self.folder / "contracts", self.folder / "draft"
        if not folder.exists():
            for schema, table in self._tables():
                (draft / schema).mkdir(parents=True, exist_ok=True)
                for kind, text in _bundle(schema, table).items():
                    (draft / schema / f"{table}.{kind}.yaml").write_text(text, encoding="utf-8")
            draft.rename(folder)
        return folder

    def sandbox(self, *, in_sync: bool) -> Path:
        """It is put in sync by SQL written here, so that an empty plan also checks the reconciler."""
        file, draft = self.folder / ("in-sync.duckdb" if in_sync else "ungoverned.duckdb"), self.folder / "draft.duckdb"
        if not file.exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            for leftover in self.folder.glob("draft.duckdb*"):
                leftover.unlink()
            seed(draft, [*catalog(), *(f"CREATE GROUP {group}" for group in _GROUPS)])
            seed(draft, self._objects(in_sync), "--as", OWNER)
            draft.rename(file)
        return file

    def pull_request(self) -> Path:
        """A repository whose last commit adds a grant to one bundle. The one before it is tagged `base`."""
        clone, draft = self.folder / "repository", self.folder / "draft-repository"
        if not clone.exists():
            shutil.rmtree(draft, ignore_errors=True)
            shutil.copytree(self.contracts(), draft / "contracts")
            for arguments in (["init"], ["add", "--all"], ["commit", "--quiet", "--message=Base"], ["tag", "base"]):
                run([*_GIT, *arguments], draft)
            access = draft / "contracts" / _SCHEMAS[0] / f"{TOUCHED}.access.yaml"
            added = "grants:\n  - principal: engineers\n    privileges: [MODIFY]\n"
            access.write_text(access.read_text(encoding="utf-8").replace("grants:\n", added), encoding="utf-8")
            run([*_GIT, "commit", "--all", "--message=Grant"], draft)
            draft.rename(clone)
        return clone

    def _tables(self) -> Iterator[tuple[str, str]]:
        return ((_SCHEMAS[number % len(_SCHEMAS)], f"table_{number:05}") for number in range(self.size))

    def _objects(self, in_sync: bool) -> Iterator[str]:
        yield from (f"CREATE SCHEMA main.{schema}" for schema in _SCHEMAS)
        yield f"CREATE FUNCTION {_MASK}(value STRING) RETURNS STRING RETURN '***'"
        for schema, table in self._tables():
            if in_sync:
                yield from _governed(schema, table)
            else:
                yield f"CREATE TABLE main.{schema}.{table} ({', '.join(f'{column} STRING' for column in _COLUMNS)})"


def seed(sandbox: Path, statements: Iterable[str], *options: str) -> None:
    """In another process: a child's peak memory starts from its parent's, so this one must stay small."""
    path = sandbox.with_name("seed.sql")
    with path.open("w", encoding="utf-8") as file:
        file.writelines(f"{statement};\n" for statement in statements)
    run([*RECONCILER, "sandbox", "sql", "--sandbox", str(sandbox), "--file", str(path), *options], sandbox.parent)


def catalog() -> Iterator[str]:
    yield from (f"CREATE USER `{user}`" for user in (OWNER, READER))
    yield "CREATE CATALOG main"
    yield "GRANT USE CATALOG, USE SCHEMA ON CATALOG main TO `account users`"
    yield f"GRANT READ METADATA, BROWSE ON CATALOG main TO `{READER}`"
    yield f"ALTER CATALOG main OWNER TO `{OWNER}`"


def _description(subject: str, table: str) -> str:
    return f"What the source system records as {subject} of {table}."


def _governed(schema: str, table: str) -> Iterator[str]:
    name = f"main.{schema}.{table}"
    columns = ", ".join(
        f"{column} STRING COMMENT '{_description(column, table)}'" + (f" MASK {_MASK}" if column in _MASKED else "")
        for column in _COLUMNS
    )
    yield f"CREATE TABLE {name} ({columns}) COMMENT '{_description('rows', table)}'"
    yield f"ALTER TABLE {name} SET TAGS ('domain' = '{schema}')"
    yield from (f"ALTER TABLE {name} ALTER COLUMN {column} SET TAGS ('term' = '{column}')" for column in _COLUMNS)
    yield from (f"GRANT SELECT ON TABLE {name} TO {group}" for group in _GROUPS)


def _bundle(schema: str, table: str) -> dict[str, str]:
    ingestion = (
        f"source:\n  type: table\n  table: raw.{schema}.{table}\n"
        f"target:\n  catalog: main\n  schema: {schema}\n  table: {table}\nlayer: silver\nmode: append\n"
    )
    annotations = f"table:\n  description: {_description('rows', table)}\n  tags:\n    domain: {schema}\ncolumns:\n"
    for column in _COLUMNS:
        annotations += f"  {column}:\n    description: {_description(column, table)}\n    tags:\n      term: {column}\n"
    grants = "".join(f"  - principal: {group}\n    privileges: [SELECT]\n" for group in _GROUPS)
    masks = "".join(f"  - column: {column}\n    function: {_MASK}\n" for column in _MASKED)
    return {"ingestion": ingestion, "annotations": annotations, "access": f"grants:\n{grants}column_masks:\n{masks}"}
