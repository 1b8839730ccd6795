"""A table's own grants. Inherited ones neither satisfy a contract nor are revoked."""

from collections.abc import Iterator
from dataclasses import replace

from reconciler.model.changes import Change, Kind
from reconciler.model.contract import Access, DeclaredGrant
from reconciler.model.findings import Finding, Level
from reconciler.model.names import EVERYONE, fold
from reconciler.model.privileges import (
    ALL_PRIVILEGES,
    BY_TABLE_TYPE,
    EVER_NEEDED,
    IMPLIED_BY_ALL,
    MANAGE,
    OUTSIDE_ALL,
    READ_METADATA,
    TO_SEE,
    TO_WRITE,
    spoken,
)
from reconciler.model.spelling import suggest
from reconciler.model.state import Grant, LiveTable
from reconciler.planning.subject import Subject

_Identity = tuple[str, str]

_NEEDS_BY_ROLE = {
    "reader": frozenset({READ_METADATA}),
    "standard": TO_WRITE | {READ_METADATA},
    "elevated": TO_WRITE | TO_SEE,
}


def diff(subject: Subject) -> Iterator[Change | Finding]:
    if subject.table.grants is None:
        return
    access = subject.contract.access or Access(subject.contract.source)
    held = {grant.identity: grant for grant in subject.table.direct_grants()}
    wanted = {grant.identity: grant for grant in access.grants or () if not grant.expired(subject.today)}
    removed = {grant.identity for grant in access.removed_grants}

    revoked: dict[_Identity, Change] = {}
    for identity, grant in held.items():
        implied = grant.privilege in IMPLIED_BY_ALL and (identity[0], ALL_PRIVILEGES) in wanted
        # A deleted line goes even beside ALL PRIVILEGES, or it would outlive that too.
        if identity in wanted or (implied and identity not in removed):
            continue
        revoke = _revoke(subject, access, grant)
        if revoke is None:
            yield _unmanaged(subject, access, grant)
        elif revoke.enforced and (needed_by := _needed_by(subject, grant)):
            yield replace(revoke, held=f"{needed_by} needs it")
            message = f"The revoke of {spoken(grant.privilege)} from '{grant.principal}' is held: {needed_by} needs it."
            advice = "List it in the contract, name the principal under 'identities', or revoke it by hand."
            yield subject.finding("revoke-held", Level.WARNING, message, revoke.source, advice)
        else:
            revoked[identity] = revoke
    yield from revoked.values()
    yield from _misspelt_removals(subject, access)

    for identity, declared in wanted.items():
        if identity not in held:
            yield _grant(subject, access, declared)
            yield from _obstacles(subject, access, declared)
    for identity, grant in held.items():
        # REVOKE ALL PRIVILEGES also takes the privileges listed beside it.
        all_revoked = revoked.get((identity[0], ALL_PRIVILEGES))
        if all_revoked and identity not in revoked and grant.privilege not in OUTSIDE_ALL:
            kept = wanted.get(identity)
            yield replace(
                all_revoked,
                key=kept.principal if kept else grant.principal,
                before=None,
                after=grant.privilege,
                source=kept.source if kept else all_revoked.source,
                reason="granted back: revoking ALL PRIVILEGES takes it too",
                grants_back=True,
            )


def in_effect(change: Change, table: LiveTable) -> bool:
    identity = (fold(change.key or ""), change.after or change.before)
    held = any(grant.identity == identity for grant in table.direct_grants())
    return table.grants is not None and held == (change.after is not None)


def _revoke(subject: Subject, access: Access, grant: Grant) -> Change | None:
    """The change that takes away a grant which is not wanted, if the contract gives a reason to."""
    revoke = Change(
        Kind.GRANT,
        subject.table.name,
        before=grant.privilege,
        after=None,
        source=access.source,
        key=grant.principal,
        level=access.level,
        held=access.held,
    )
    for expired in access.grants or ():
        if expired.identity == grant.identity:
            return replace(revoke, source=expired.source, level=Level.ERROR, reason=f"expired on {expired.expires}")
    for removal in access.removed_grants:
        if removal.identity == grant.identity:
            return replace(revoke, source=removal.source, reason="listed under remove")
    if access.revoke_unmanaged:
        return replace(revoke, source=access.revoke_unmanaged, reason="not in the contract")
    return None


def _grant(subject: Subject, access: Access, declared: DeclaredGrant) -> Change:
    return Change(
        Kind.GRANT,
        subject.table.name,
        before=None,
        after=declared.privilege,
        source=declared.source,
        key=declared.principal,
        level=access.level,
        held=access.held,
        reason=f"until {declared.expires}" if declared.expires else None,
    )


def _unmanaged(subject: Subject, access: Access, grant: Grant) -> Finding:
    what = f"The grant of {grant.privilege} to '{grant.principal}'"
    if grant.privilege == ALL_PRIVILEGES:
        for removal in access.removed_grants:
            if removal.identity[0] == grant.identity[0] and removal.privilege in IMPLIED_BY_ALL:
                message = f"{what} still gives {spoken(removal.privilege)}, which the contract removes."
                return subject.finding("unmanaged", Level.WARNING, message, removal.source, "Remove it too.")
    if access.grants is None:
        return subject.unmanaged(what)
    advice = "Declare it, list it under 'remove', or set revoke_unmanaged."
    return subject.finding("unmanaged", Level.WARNING, f"{what} is not in the contract.", access.source, advice)


def _misspelt_removals(subject: Subject, access: Access) -> Iterator[Finding]:
    """A deleted group is unknown too, so this speaks only when someone with a like name holds the privilege."""
    deleted = subject.contract.past.deleted if subject.contract.past else {}
    for removal in (removal for removal in access.removed_grants if removal.identity not in deleted):
        holders = (grant.principal for grant in subject.table.direct_grants() if grant.privilege == removal.privilege)
        if fold(removal.principal) in subject.live.unknown_principals and (
            advice := suggest(removal.principal, holders)
        ):
            message = f"The workspace lists no '{removal.principal}', so nothing is revoked."
            yield subject.finding("unknown-principal", Level.WARNING, message, removal.source, advice)


def _needed_by(subject: Subject, grant: Grant) -> str | None:
    principal = fold(grant.principal)
    if principal == EVERYONE:  # every caller is in it, and that is no reason to leave a table open to all
        return None
    for role, names in subject.environment.identities.items():
        if principal in map(fold, names) and grant.privilege in _NEEDS_BY_ROLE[role]:
            return f"the {role} identity"
    ours = subject.table.caller_principals
    manages = any(other.identity == (name, MANAGE) for other in subject.table.grants or () for name in ours)
    if principal in ours and grant.privilege in (EVER_NEEDED if manages else TO_SEE):
        return "the caller"
    return "whoever made the plan" if grant.identity in subject.kept_grants else None


def _obstacles(subject: Subject, access: Access, declared: DeclaredGrant) -> Iterator[Finding]:
    table, principal = subject.table, declared.principal
    allowed = BY_TABLE_TYPE[table.type]
    if declared.privilege not in allowed:
        message = f"{table.name} is a {table.type}, and {spoken(declared.privilege)} cannot be granted on one."
        advice = f"A {table.type} takes: {', '.join(sorted(map(spoken, allowed)))}."
        yield subject.obstacle("bad-privilege", message, declared.source, advice, blocking=access.enforced)
    if application_id := subject.live.unknown_principals.get(fold(principal)):
        message = f"'{principal}' is the display name of the service principal {application_id}."
        advice = f"Grants take its application id: write {application_id}."
        yield subject.obstacle("service-principal-name", message, declared.source, advice, blocking=access.enforced)
    elif fold(principal) in subject.live.unknown_principals:
        message = f"The workspace lists no user, group or service principal '{principal}', so the grant may fail."
        advice = "Check the spelling. An account group that is not assigned to this workspace can still be valid."
        yield subject.finding("unknown-principal", Level.WARNING, message, declared.source, advice)
