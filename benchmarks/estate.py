"""Generates bundles, and sandboxes that hold their tables. What is already in the folder is used again."""

import fnmatch
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from processes import RECONCILER, run

OWNER = "owner@example.com"
READER = "reader@example.com"
TOUCHED = "table_00000"
ROLES = 40

_SCHEMAS = [f"area_{number:02}" for number in range(20)]
_COLUMNS = [f"field_{number:02}" for number in range(20)]
_MASKED = _COLUMNS[:2]
_GROUPS = ["analysts", "auditors", "engineers", "support"]
_TEAMS = [f"team_{number:02}" for number in range(ROLES)]
_MASK = f"main.{_SCHEMAS[0]}.hide"
_PII = "pii: {type: email, sensitivity: restricted}"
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
        return self._repository("repository", {}, _add_a_grant)

    def busy(self, commits: int) -> Path:
        """The same, and then commits that each edit a YAML file outside the project."""

        def change(folder: Path) -> None:
            _add_a_grant(folder)
            for number in range(commits):
                _commit(folder, {"deploy/job.yml": f"version: {number}\n"})

        return self._repository(f"busy-{commits}", {}, change)

    def with_roles(self) -> Path:
        """The base has the roles too, and the last commit adds a member to one."""
        roles = {f"contracts/roles/role_{number:02}.role.yaml": _role_file(*_role(number)) for number in range(ROLES)}
        name, text = next(iter(roles.items()))
        joined = {name: text.replace("members: [", "members: [newcomers, ")}
        return self._repository("roles", roles, lambda folder: _commit(folder, joined))

    def classified(self, *, by_rules: bool) -> Path:
        """A project in which two columns of each table are PII, by ten rules or by each table's annotations."""
        folder, draft = self.folder / ("by-rules" if by_rules else "by-lines"), self.folder / "draft-project"
        if not folder.exists():
            shutil.rmtree(draft, ignore_errors=True)
            shutil.copytree(self.contracts(), draft / "contracts")
            globs = (f"main.*.table_*{digit}.*{column[-3:]}" for digit in range(10) for column in _MASKED)
            rules = "".join(
                f"  - {{columns: [{one}, {other}], {_PII}}}\n" for one, other in zip(globs, globs, strict=True)
            )
            (draft / "contracts/pii.classify.yaml").write_text(f"rules:\n{rules * by_rules}", encoding="utf-8")
            for file in () if by_rules else draft.rglob("*.annotations.yaml"):
                text = re.sub(rf"  ({'|'.join(_MASKED)}):\n", rf"\g<0>    {_PII}\n", file.read_text(encoding="utf-8"))
                file.write_text(text, encoding="utf-8")
            draft.rename(folder)
        return folder

    def sandbox_with_classes(self) -> Path:
        file, draft = self.folder / "classes.duckdb", self.folder / "draft.duckdb"
        if not file.exists():
            shutil.copy(self.sandbox(in_sync=True), draft)
            tags = "SET TAGS ('pii' = 'true', 'pii_type' = 'email', 'sensitivity' = 'restricted')"
            columns = ((".".join(table), column) for table in self._tables() for column in _MASKED)
            seed(draft, (f"ALTER TABLE main.{t} ALTER COLUMN {c} {tags}" for t, c in columns), "--as", OWNER)
            draft.rename(file)
        return file

    def _repository(self, name: str, more: Mapping[str, str], change: Callable[[Path], None]) -> Path:
        clone, draft = self.folder / name, self.folder / "draft-repository"
        if not clone.exists():
            shutil.rmtree(draft, ignore_errors=True)
            shutil.copytree(self.contracts(), draft / "contracts")
            run([*_GIT, "init"], draft)
            _commit(draft, more, "contracts")
            run([*_GIT, "tag", "base"], draft)
            change(draft)
            draft.rename(clone)
        return clone

    def sandbox_with_roles(self) -> Path:
        """In sync with the base of `with_roles`."""
        file, draft = self.folder / "roles.duckdb", self.folder / "draft.duckdb"
        if not file.exists():
            shutil.copy(self.sandbox(in_sync=True), draft)
            seed(draft, (f"CREATE GROUP {group}" for group in ("newcomers", *_TEAMS)))
            seed(draft, self._role_grants(), "--as", OWNER)
            draft.rename(file)
        return file

    def _role_grants(self) -> Iterator[str]:
        grants = set()
        for members, globs in map(_role, range(ROLES)):
            for name in (name for glob in globs for name in fnmatch.filter(map(".".join, self._tables()), glob)):
                schema = name.partition(".")[0]
                given = ("USE CATALOG ON CATALOG main", f"USE SCHEMA ON SCHEMA main.{schema}", f"SELECT ON main.{name}")
                grants |= {f"GRANT {what} TO {member}" for what in given for member in members}
        yield from sorted(grants)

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


def _commit(folder: Path, files: Mapping[str, str], *others: str) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    run([*_GIT, "add", *files, *others], folder)
    run([*_GIT, "commit", "--quiet", "--message=Change"], folder)


def _add_a_grant(folder: Path) -> None:
    name, added = (
        f"contracts/{_SCHEMAS[0]}/{TOUCHED}.access.yaml",
        "  - principal: engineers\n    privileges: [MODIFY]\n",
    )
    _commit(folder, {name: (folder / name).read_text(encoding="utf-8").replace("grants:\n", f"grants:\n{added}")})


def _role(number: int) -> tuple[list[str], list[str]]:
    """Its five members, and what it reads: one schema's tables, a tenth of another's, and three tables by name."""
    whole, part = (_SCHEMAS[(number + step) % len(_SCHEMAS)] for step in (0, 1))
    named = (f"{_SCHEMAS[table % len(_SCHEMAS)]}.table_{table:05}" for table in range(number + 2, number + 5))
    return [_TEAMS[(number + step) % ROLES] for step in range(5)], [f"{whole}.*", f"{part}.table_??0??", *named]


def _role_file(members: Iterable[str], globs: Iterable[str]) -> str:
    return f"members: [{', '.join(members)}]\nread: [{', '.join(f'main.{glob}' for glob in globs)}]\n"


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
