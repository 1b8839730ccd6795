"""What `doctor` finds out: what the caller can do with what the contracts name, set against its role."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from reconciler.applying.privileges import MISSING_PRIVILEGE, how_to_mend, mending
from reconciler.model.changes import Kind
from reconciler.model.checkup import Checkup, ObjectRights
from reconciler.model.contract import Contract, Environment
from reconciler.model.findings import COULD_NOT_CHECK, Finding, Level
from reconciler.model.names import EVERYONE, fold
from reconciler.model.privileges import READ_METADATA, SELECT, TO_KEEP_EVIDENCE
from reconciler.model.rights import OWNERSHIP, Holding, Need, Role, usage
from reconciler.model.state import LiveState
from reconciler.planning import needs
from reconciler.unity import ddl
from reconciler.unity.errors import UnityError
from reconciler.unity.parallel import each

if TYPE_CHECKING:
    from reconciler.unity.connection import Workspace
    from reconciler.unity.rights import Rights


@dataclass(slots=True)
class _Examined:
    can: dict[Kind, bool] = field(default_factory=dict)
    missing: list[Need] = field(default_factory=list)
    excess: list[Holding] = field(default_factory=list)


def examine(
    contracts: Sequence[Contract], environment: Environment, workspace: "Workspace", role: Role | None
) -> Checkup:
    """With no role, given or found, the caller need only see, and nothing is too much."""
    rights = workspace.reader.rights()
    named = {Role(name): [p for p in names if rights.is_caller(p)] for name, names in environment.identities.items()}
    roles = [each for each in Role if named.get(each)]
    role = role or next(iter(roles), None)
    own = [*(named.get(role, ()) if role else ()), workspace.caller]
    live = workspace.reader.read(contracts, with_access=any(contract.policies for contract in contracts))
    by_name = {contract.name: contract for contract in contracts}
    answers = each(lambda name: _examine_object(by_name[name], live, rights, role, environment), by_name)
    examined = {name: answer for name, answer in answers.items() if isinstance(answer, _Examined)}
    unseen = {**live.unseen, **{name: f"{fault}." for name, fault in answers.items() if isinstance(fault, UnityError)}}

    lacked = [need for own in examined.values() for need in own.missing]
    missing = sorted({*map(needs.widened, lacked), *_for_evidence(rights, role, environment)}, key=_from_the_top)
    excess = sorted({holding for own in examined.values() for holding in own.excess})
    # Revoking from any other group would take it from that group's other members too.
    revocable = [h for h in excess if h.what.privilege != OWNERSHIP and fold(h.principal) in map(fold, own)]
    findings = (
        *(Finding(COULD_NOT_CHECK, Level.ERROR, why, securable=name) for name, why in unseen.items()),
        *(Finding(MISSING_PRIVILEGE, Level.ERROR, f"It lacks {need}.", how_to_mend(need, own[0])) for need in missing),
        *(_too_much(holding, role, holding in revocable) for holding in excess),
        *_about_roles(role, roles),
        *_about_governed_tags(contracts, live, role),
    )
    objects = tuple(
        ObjectRights(name, name not in unseen, name in live.missing, examined[name].can if name in examined else {})
        for name in by_name
    )
    statements = (*mending(missing, own[0]), *(ddl.revoke_holding(holding) for holding in revocable))
    return Checkup(role, tuple(sorted(rights.groups)), objects, statements, findings)


def _examine_object(
    contract: Contract, live: LiveState, rights: "Rights", role: Role | None, environment: Environment
) -> _Examined:
    name, owners, found = contract.name, live.owners, _Examined()
    object_type = live.type_of(name)
    if name in live.unseen:
        found.missing += rights.lacking(Need(READ_METADATA, name), owners)
    for kind, needed in needs.of_contract(contract, object_type).items():
        lacking = [lacked for need in needed for lacked in rights.lacking(need, owners)]
        found.can[kind] = not lacking
        if role is not None and needs.is_for(role, kind, object_type, environment):
            found.missing += lacking
    # Constraints are seen, and the rows against them counted, only with SELECT.
    counts_rows = Kind.CONSTRAINT in found.can and role in (Role.READER, Role.ELEVATED)
    found.missing += rights.lacking(Need(SELECT, name), owners) if counts_rows else ()
    for privilege in needs.too_much_for(role, environment) if role else ():
        if counts_rows and privilege == SELECT:
            continue
        holdings = rights.holdings(privilege, name, owners)
        # That everyone may read a table is the table's affair.
        found.excess += [h for h in holdings if (privilege, fold(h.principal)) != (SELECT, EVERYONE)]
    return found


def _for_evidence(rights: "Rights", role: Role | None, environment: Environment) -> Iterator[Need]:
    schema = environment.evidence
    if schema is None or role in (None, Role.READER):
        return
    owners = rights.owners_of_schema(schema.name)
    # Each writer needs SELECT and MODIFY on the schema, since the other may be the one that made the tables.
    for privilege in sorted(TO_KEEP_EVIDENCE):
        yield from rights.lacking(Need(privilege, schema.name), owners)


def _from_the_top(need: Need) -> tuple[tuple[str, ...], bool, str]:
    return need.on.path, need not in usage(need.on), need.privilege


def _too_much(holding: Holding, role: Role | None, revocable: bool) -> Finding:
    message = f"It has {str(holding.what).rstrip()} as '{holding.principal}', which the {role} role should not."
    advice = f"Have an admin run: {ddl.revoke_holding(holding)}" if revocable else "Use an identity that does not."
    return Finding("excess-privilege", Level.WARNING, message, advice)


def _about_roles(role: Role | None, roles: Sequence[Role]) -> Iterator[Finding]:
    if role is None:
        message = "The caller is none of the environment's identities, so it was only checked for being able to plan."
        yield Finding("no-role", Level.NOTE, message, "Pass --role reader, standard or elevated.")
    elif others := [other for other in roles if other is not role]:
        message = f"The caller is checked as {role}, but is the environment's {' and '.join(others)} identity."
        yield Finding("excess-privilege", Level.WARNING, message, "Give each role a principal of its own.")


def _about_governed_tags(contracts: Sequence[Contract], live: LiveState, role: Role | None) -> Iterator[Finding]:
    keys = {tag.key for contract in contracts for tag in contract.annotations.tags}
    if live.governed_tags is None:
        message = "It cannot list governed tags, so in its plans every tag is elevated."
        yield Finding("governed-tags-unknown", Level.NOTE, message)
    elif role is Role.ELEVATED and (governed := sorted(keys & live.governed_tags.keys())):
        message = (
            f"It also needs ASSIGN, which cannot be checked from here, on the governed tags {', '.join(governed)}."
        )
        yield Finding("unconfirmed", Level.NOTE, message, "See each tag's permissions in Catalog Explorer.")
