"""Turns changes into statements, in the form that each type of object takes. Every statement is safe to repeat."""

from collections.abc import Callable, Hashable, Iterable, Sequence

from reconciler.model.changes import Change, Kind
from reconciler.model.functions import Definition
from reconciler.model.names import FullName
from reconciler.model.policies import COLUMN_MASK, Condition, Policy
from reconciler.model.privileges import ALL_PRIVILEGES
from reconciler.model.roles import Holding, RequiredPrivilege
from reconciler.model.securables import ObjectType, SecurableType, TableType
from reconciler.model.state import Binding
from reconciler.sql.quoting import full_name, identifier, literal, privilege, securable

_PIPELINE_TYPES = (TableType.MATERIALIZED_VIEW, TableType.STREAMING_TABLE)


def batches(changes: Iterable[Change], object_type: ObjectType) -> list[tuple[Change, ...]]:
    """One object's changes in the order to write them, grouped as they can share a statement."""
    grouped: dict[Hashable, list[Change]] = {}
    for change in sorted(changes, key=lambda change: change.order):
        grouped.setdefault((change.phase, change.kind, _shared_by(change, object_type)), []).append(change)
    return [tuple(batch) for batch in grouped.values()]


def statement(batch: Sequence[Change], object_type: ObjectType) -> str:
    """Raises UnquotableError for a name that cannot be written."""
    return _WRITERS[batch[0].kind](batch, object_type)


def create_function(name: FullName, definition: Definition, *, replace: bool) -> str:
    """The types and the body are SQL as the contract has it, checked there to be no more than that."""
    parameters = ", ".join(f"{identifier(each.name)} {each.type}" for each in definition.parameters)
    create = "CREATE OR REPLACE FUNCTION" if replace else "CREATE FUNCTION IF NOT EXISTS"
    comment = f" COMMENT {literal(definition.comment)}" if definition.comment else ""
    return f"{create} {full_name(name)}({parameters}) RETURNS {definition.returns}{comment} RETURN {definition.body}"


def grant_need(need: RequiredPrivilege, principal: str) -> str:
    """For an admin to run; never sent."""
    return f"GRANT {_privilege_on(need)} TO {identifier(principal)};"


def revoke_holding(holding: Holding) -> str:
    return f"REVOKE {_privilege_on(holding.what)} FROM {identifier(holding.principal)};"


def _privilege_on(need: RequiredPrivilege) -> str:
    return f"{privilege(need.privilege)} ON {securable(need.on)}"


def _shared_by(change: Change, object_type: ObjectType) -> Hashable:
    if change.kind is Kind.GRANT:
        # ALL PRIVILEGES stands alone in the grammar.
        return change.key, ALL_PRIVILEGES in (change.before, change.after)
    if change.kind is Kind.COMMENT and object_type is SecurableType.TABLE:
        # Each statement is a Delta commit, which can fail other people's running writes.
        return change.column is None
    return change.key if change.kind in (Kind.POLICY, Kind.CONSTRAINT) else (change.column, change.after is None)


def _comment(batch: Sequence[Change], object_type: ObjectType) -> str:
    first = batch[0]
    name = full_name(first.securable)
    if first.column is not None and object_type is SecurableType.TABLE:
        parts = (f"{identifier(change.column or '')} COMMENT {literal(str(change.after or ''))}" for change in batch)
        return f"ALTER TABLE {name} ALTER COLUMN {', '.join(parts)}"
    subject = securable(first.securable) if first.column is None else f"COLUMN {name}.{identifier(first.column)}"
    return f"COMMENT ON {subject} IS {'NULL' if first.after is None else literal(str(first.after))}"


def _tags(batch: Sequence[Change], object_type: ObjectType) -> str:
    alter = _alter(batch[0], object_type)
    if batch[0].after is None:
        return f"{alter} UNSET TAGS ({', '.join(literal(change.key or '') for change in batch)})"
    pairs = (f"{literal(change.key or '')} = {literal(str(change.after))}" for change in batch)
    return f"{alter} SET TAGS ({', '.join(pairs)})"


def _grant(batch: Sequence[Change], _: ObjectType) -> str:
    first = batch[0]
    privileges = ", ".join(privilege(str(change.after or change.before)) for change in batch)
    verb, preposition = ("REVOKE", "FROM") if first.after is None else ("GRANT", "TO")
    return f"{verb} {privileges} ON {securable(first.securable)} {preposition} {identifier(first.key or '')}"


def _mask(batch: Sequence[Change], object_type: ObjectType) -> str:
    (change,) = batch
    if not isinstance(change.after, Binding):
        return f"{_alter(change, object_type)} DROP MASK"
    using = f" USING COLUMNS {_column_list(change.after)}" if change.after.columns else ""
    return f"{_alter(change, object_type)} SET MASK {full_name(change.after.function)}{using}"


def _row_filter(batch: Sequence[Change], object_type: ObjectType) -> str:
    (change,) = batch
    if not isinstance(change.after, Binding):
        return f"{_alter(change, object_type)} DROP ROW FILTER"
    function = full_name(change.after.function)
    return f"{_alter(change, object_type)} SET ROW FILTER {function} ON {_column_list(change.after)}"


def _owner(batch: Sequence[Change], object_type: ObjectType) -> str:
    (change,) = batch
    verb = "SET OWNER" if object_type in _PIPELINE_TYPES else "OWNER"
    return f"{_alter(change, object_type)} {verb} TO {identifier(str(change.after))}"


def _function(batch: Sequence[Change], _: ObjectType) -> str:
    (change,) = batch
    assert isinstance(change.after, Definition)
    return create_function(change.securable, change.after, replace=change.before is not None)


def _policy(batch: Sequence[Change], _: ObjectType) -> str:
    (change,) = batch
    policy, subject = change.after, f"POLICY {identifier(change.key or '')} ON {securable(change.securable)}"
    if not isinstance(policy, Policy) or policy.function is None:
        return f"DROP {subject}"
    is_mask = policy.type == COLUMN_MASK
    columns = {f"column_{n}": term for n, term in enumerate(policy.arguments, start=1) if isinstance(term, Condition)}
    using = list(columns)[is_mask:]
    clauses = (
        f"CREATE OR REPLACE {subject}",
        policy.comment and f"COMMENT {literal(policy.comment)}",
        f"{'COLUMN MASK' if is_mask else 'ROW FILTER'} {full_name(policy.function)}",
        f"TO {', '.join(map(identifier, policy.to))}",
        policy.exempt and f"EXCEPT {', '.join(map(identifier, policy.exempt))}",
        "FOR TABLES",
        policy.when.tags and f"WHEN {_condition(policy.when)}",
        columns and f"MATCH COLUMNS {', '.join(f'{_condition(term)} AS {alias}' for alias, term in columns.items())}",
        is_mask and "ON COLUMN column_1",
        using and f"USING COLUMNS ({', '.join(using)})",
    )
    return " ".join(str(clause) for clause in clauses if clause)


def _constraint(batch: Sequence[Change], _: ObjectType) -> str:
    """ADD has no IF NOT EXISTS: sent twice, it fails the second time, and reading back settles it."""
    first = batch[0]
    alter = f"ALTER TABLE {full_name(first.securable)}"
    if first.key is None:
        parts = (f"{identifier(change.column or '')} {'SET' if change.after else 'DROP'} NOT NULL" for change in batch)
        return f"{alter} ALTER COLUMN {', '.join(parts)}"
    if first.after is None:
        return f"{alter} DROP CONSTRAINT IF EXISTS {identifier(first.key)}"
    return f"{alter} ADD CONSTRAINT {identifier(first.key)} {first.after}"


def _condition(condition: Condition) -> str:
    return " AND ".join(
        f"has_tag({literal(key)})" if value is None else f"has_tag_value({literal(key)}, {literal(value)})"
        for key, value in condition.tags
    )


def _alter(change: Change, object_type: ObjectType) -> str:
    name = full_name(change.securable)
    keyword = "TABLE" if object_type is TableType.FOREIGN else object_type.upper()
    if change.column is None:
        return f"ALTER {keyword} {name}"
    # A view's columns are altered with ALTER TABLE; only the newest runtimes take ALTER VIEW there.
    keyword = "TABLE" if object_type is TableType.VIEW else keyword
    return f"ALTER {keyword} {name} ALTER COLUMN {identifier(change.column)}"


def _column_list(binding: Binding) -> str:
    return f"({', '.join(map(identifier, binding.columns))})"


_WRITERS: dict[Kind, Callable[[Sequence[Change], ObjectType], str]] = {
    Kind.COMMENT: _comment,
    Kind.TAG: _tags,
    Kind.GRANT: _grant,
    Kind.MASK: _mask,
    Kind.ROW_FILTER: _row_filter,
    Kind.OWNER: _owner,
    Kind.FUNCTION: _function,
    Kind.POLICY: _policy,
    Kind.CONSTRAINT: _constraint,
}
