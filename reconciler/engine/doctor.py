"""What `doctor` finds out: what the caller can do with what the contracts name, set against its role."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from reconciler import clock
from reconciler.applying.preflight import fixing_grants, how_to_fix
from reconciler.contracts import Contracts
from reconciler.engine.comparison import Comparer
from reconciler.model import codes
from reconciler.model.changes import Kind
from reconciler.model.contract import Contract, Environment
from reconciler.model.doctor import DoctorReport, ObjectPrivileges
from reconciler.model.findings import Finding, Level
from reconciler.model.function_bodies import UNSEEN_TEXT, may_read_data
from reconciler.model.functions import Definition
from reconciler.model.names import EVERYONE, FullName, fold
from reconciler.model.privileges import EXECUTE, MANAGE, READ_METADATA, SELECT, TO_KEEP_EVIDENCE
from reconciler.model.roles import OWNERSHIP, Holding, RequiredPrivilege, Role, usage
from reconciler.model.securables import SecurableType, TableType
from reconciler.model.state import LiveState
from reconciler.planning import required_privileges
from reconciler.sql import ddl
from reconciler.unity.errors import UnityError
from reconciler.unity.parallel import each

if TYPE_CHECKING:
    from reconciler.unity.caller_privileges import CallerPrivileges
    from reconciler.unity.connection import Workspace


@dataclass(slots=True)
class _Examined:
    can: dict[Kind, bool] = field(default_factory=dict)
    missing: list[RequiredPrivilege] = field(default_factory=list)
    doubtful: list[RequiredPrivilege] = field(default_factory=list)  # what a write may turn out to need
    for_planner: list[RequiredPrivilege] = field(default_factory=list)  # what the reader lacks, and must not be given
    excess: list[Holding] = field(default_factory=list)


def check_caller(contracts: Contracts, role: Role | None, workspace: "Workspace") -> DoctorReport:
    governed, glob_findings = (
        Comparer(workspace.reader, contracts, contracts.environment, clock.now()).classified().governed()
    )
    report = _examine([c for c in governed if not c.name.is_governed_tag], contracts.environment, workspace, role)
    message = "Whether it may create or manage this governed tag is not checked."
    tags = (Finding(codes.UNCONFIRMED, Level.NOTE, message, securable=c.name) for c in governed if c.tag)
    return replace(report, findings=(*report.findings, *glob_findings, *tags))


def _examine(
    contracts: Sequence[Contract], environment: Environment, workspace: "Workspace", role: Role | None
) -> DoctorReport:
    """With no role, given or found, the caller need only see, and nothing is too much."""
    caller_privileges = workspace.reader.caller_privileges()
    named = {
        Role(name): [p for p in names if caller_privileges.is_caller(p)]
        for name, names in environment.identities.items()
    }
    roles = [each for each in Role if named.get(each)]
    role = role or next(iter(roles), None)
    own = [*(named.get(role, ()) if role else ()), workspace.caller]
    # Without its quality rules, since their constraints would cost a count of each table's rows.
    live = workspace.reader.read([replace(c, quality=None) for c in contracts], with_access=role is not Role.STANDARD)
    definitions = {each.name: each.function.value for each in contracts if each.function and each.function.value}
    by_name = {contract.name: contract for contract in contracts}
    answers = each(
        lambda name: _examine_object(by_name[name], live, caller_privileges, role, environment, definitions), by_name
    )
    examined = {name: answer for name, answer in answers.items() if isinstance(answer, _Examined)}
    unseen = {
        **live.unseen,
        **{name: f"{problem}." for name, problem in answers.items() if isinstance(problem, UnityError)},
    }

    missing, doubtful, excess = _totals(examined.values(), caller_privileges, role, environment)
    beyond = {name: own.for_planner[0] for name, own in examined.items() if own.for_planner}
    # Revoking from any other group would take it from that group's other members too.
    revocable = [h for h in excess if h.what.privilege != OWNERSHIP and fold(h.principal) in map(fold, own)]
    findings = (
        *(
            Finding(codes.COULD_NOT_CHECK, Level.ERROR, why, securable=name)
            for name, why in unseen.items()
            if name not in beyond
        ),
        *(_for_planner(name, need, environment) for name, need in beyond.items()),
        *(
            Finding(codes.MISSING_PRIVILEGE, Level.ERROR, f"It lacks {need}.", how_to_fix(need, own[0]))
            for need in missing
        ),
        *(_perhaps(need, own[0]) for need in doubtful),
        *(_too_much(holding, role, holding in revocable) for holding in excess),
        *_about_roles(role, roles),
        *_about_governed_tags(contracts, live, role),
    )
    objects = tuple(
        ObjectPrivileges(name, name not in unseen, name in live.missing, examined[name].can if name in examined else {})
        for name in by_name
    )
    # The contract reads no data, but the grant acts on a text that the reader cannot see. So it is no plain remedy.
    unsure = [need for need in missing if need.privilege == EXECUTE and role in (None, Role.READER)]
    findings += tuple(Finding(codes.UNCONFIRMED, Level.WARNING, UNSEEN_TEXT, securable=need.on) for need in unsure)
    statements = (
        *fixing_grants([*missing, *doubtful], own[0]),
        *(ddl.revoke_holding(holding) for holding in revocable),
    )
    return DoctorReport(role, tuple(sorted(caller_privileges.groups)), objects, statements, findings)


def _totals(
    examined: Collection[_Examined], privileges: "CallerPrivileges", role: Role | None, environment: Environment
) -> tuple[list[RequiredPrivilege], list[RequiredPrivilege], list[Holding]]:
    """What the caller lacks, may lack, and holds too much of, over all objects, the evidence and the ledger."""
    lacked = {need for own in examined for need in own.missing}
    missing = {*lacked, *_for_evidence(privileges, role, environment), *_for_ledger(privileges, role, environment)}
    doubtful = {need for own in examined for need in own.doubtful} - lacked
    excess = {*(holding for own in examined for holding in own.excess), *_on_ledger(privileges, role, environment)}
    return sorted(missing, key=_from_the_top), sorted(doubtful, key=_from_the_top), sorted(excess)


def _examine_object(
    contract: Contract,
    live: LiveState,
    caller_privileges: "CallerPrivileges",
    role: Role | None,
    environment: Environment,
    definitions: Mapping[FullName, Definition],
) -> _Examined:
    name, owners, found = contract.name, live.owners, _Examined()
    object_type = live.type_of(name)
    for kind, needed in required_privileges.of_contract(contract, object_type).items():
        lacking = [lacked for need in needed for lacked in caller_privileges.lacking(need, owners)]
        found.can[kind] = not lacking
        if role is not None and required_privileges.is_for(role, kind, object_type, environment):
            found.missing += map(required_privileges.widened, lacking)
            if object_type is not TableType.VIEW and (select := required_privileges.perhaps_select(kind, name)):
                found.doubtful += map(required_privileges.widened, caller_privileges.lacking(select, owners))
    if name in live.unseen and name not in live.shown_by:
        found.missing += map(
            required_privileges.widened, caller_privileges.lacking(RequiredPrivilege(READ_METADATA, name), owners)
        )
    # Constraints are seen, and the rows against them counted, only with SELECT.
    counts_rows = Kind.CONSTRAINT in found.can and role is not Role.STANDARD
    to_see = [RequiredPrivilege(*live.shown_by[name])] if name in live.shown_by else []
    to_see += (
        [
            need
            for need in caller_privileges.lacking(RequiredPrivilege(SELECT, name), owners)
            if need.privilege == SELECT
        ]
        if counts_rows
        else ()
    )
    reads_data = name.type is SecurableType.FUNCTION and may_read_data(name, definitions)
    for need in to_see:
        leads_to_data = need.privilege in (SELECT, MANAGE) or (need.privilege == EXECUTE and reads_data)
        lacked = found.for_planner if leads_to_data and role in (None, Role.READER) else found.missing
        lacked.append(
            need if need.privilege == EXECUTE and role is not Role.ELEVATED else required_privileges.widened(need)
        )
    too_much = (
        [*required_privileges.too_much_for(role, environment), *[EXECUTE] * (role is Role.READER and reads_data)]
        if role
        else []
    )
    for privilege in too_much:
        holdings = caller_privileges.holdings(privilege, name, owners)
        # That everyone may read a table is the table's affair.
        found.excess += [h for h in holdings if (privilege, fold(h.principal)) != (SELECT, EVERYONE)]
    return found


def _for_evidence(
    caller_privileges: "CallerPrivileges", role: Role | None, environment: Environment
) -> Iterator[RequiredPrivilege]:
    schema = environment.evidence
    if schema is None or role not in (Role.STANDARD, Role.ELEVATED):
        return
    owners = caller_privileges.owners_of_schema(schema.name)
    # Each writer needs SELECT and MODIFY on the schema, since the other may be the one that made the tables.
    for privilege in sorted(TO_KEEP_EVIDENCE):
        yield from caller_privileges.lacking(RequiredPrivilege(privilege, schema.name), owners)


def _for_ledger(
    caller_privileges: "CallerPrivileges", role: Role | None, environment: Environment
) -> Iterator[RequiredPrivilege]:
    if schema := environment.ledger:
        owners = caller_privileges.owners_of_schema(schema.name)
        for privilege in sorted(TO_KEEP_EVIDENCE) if role is Role.ELEVATED else [SELECT]:
            yield from caller_privileges.lacking(RequiredPrivilege(privilege, schema.name), owners)


def _on_ledger(caller_privileges: "CallerPrivileges", role: Role | None, environment: Environment) -> Iterator[Holding]:
    """What would let an identity that needs no approval write to it."""
    if (schema := environment.ledger) and role in (Role.READER, Role.STANDARD):
        owners = caller_privileges.owners_of_schema(schema.name)
        for privilege in (*sorted(TO_KEEP_EVIDENCE - {SELECT}), MANAGE, OWNERSHIP):
            yield from caller_privileges.holdings(privilege, schema.name, owners)


def _from_the_top(need: RequiredPrivilege) -> tuple[tuple[str, ...], bool, str]:
    return need.on.path, need not in usage(need.on), need.privilege


def _perhaps(need: RequiredPrivilege, principal: str) -> Finding:
    message = f"It lacks {need}, which writing comments, masks and row filters may take."
    return Finding(codes.MISSING_PRIVILEGE, Level.WARNING, message, how_to_fix(need, principal))


def _for_planner(name: FullName, need: RequiredPrivilege, environment: Environment) -> Finding:
    message = f"Checking all of {name.label} takes {need}, which leads to data and so is not for the reader."
    if environment.identities.get(Role.PLANNER):
        return Finding(codes.UNCONFIRMED, Level.NOTE, message, "The planner checks it on the main branch.")
    advice = "Plan on the main branch as a planner. `doctor` as that identity prints its grants."
    return Finding(codes.COULD_NOT_CHECK, Level.ERROR, message, advice, name)


def _too_much(holding: Holding, role: Role | None, revocable: bool) -> Finding:
    message = f"It has {str(holding.what).rstrip()} as '{holding.principal}', which the {role} role should not."
    advice = f"Have an admin run: {ddl.revoke_holding(holding)}" if revocable else "Use an identity that does not."
    return Finding(codes.EXCESS_PRIVILEGE, Level.WARNING, message, advice)


def _about_roles(role: Role | None, roles: Sequence[Role]) -> Iterator[Finding]:
    if role is None:
        message = "The caller is none of the environment's identities, so it was only checked for being able to plan."
        yield Finding(codes.NO_ROLE, Level.NOTE, message, "Pass --role reader, planner, standard or elevated.")
    elif others := [other for other in roles if other is not role]:
        message = f"The caller is checked as {role}, but is the environment's {' and '.join(others)} identity."
        yield Finding(codes.EXCESS_PRIVILEGE, Level.WARNING, message, "Give each role a principal of its own.")


def _about_governed_tags(contracts: Sequence[Contract], live: LiveState, role: Role | None) -> Iterator[Finding]:
    keys = {tag.key for contract in contracts for tag in contract.annotations.tags}
    if live.governed_tags is None:
        message = "It cannot list governed tags, so in its plans every tag is elevated."
        yield Finding(codes.GOVERNED_TAGS_UNKNOWN, Level.NOTE, message)
    elif role is Role.ELEVATED and (governed := sorted(keys & live.governed_tags.keys())):
        message = (
            f"It also needs ASSIGN, which cannot be checked from here, on the governed tags {', '.join(governed)}."
        )
        yield Finding(codes.UNCONFIRMED, Level.NOTE, message, "See each tag's permissions in Catalog Explorer.")
