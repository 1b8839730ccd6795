"""Sequences of moves that put a promise to the test, and that chance alone would take hours to line up.

A plot takes the world and the dice, and yields moves. Other moves may come between any two of its own, so it looks at
the world again each time. It asserts nothing itself.
"""

from tests.life_cycle import edits, estate
from tests.life_cycle.contracts import GLOB, REMOVE
from tests.life_cycle.edits import GUARDED, OPEN
from tests.life_cycle.estate import CATALOG, FAR, FUNCTIONS, GROUPS, LOOSE, NEAR, SCHEMA, STRAY
from tests.life_cycle.moves import Move

PLOTS = {}  # by name: the plot, and the situation in `Promises.met` that it leads to if nothing comes between


def plot(leads_to):
    def register(generator):
        PLOTS[generator.__name__] = (generator, leads_to)
        return generator

    return register


def _proposed(world, edit, *, approved=True):
    count = len(world.pulls)
    yield Move("propose", "dev", edit)
    pull = list(world.pulls.values())[count]
    if approved and pull.shown:
        yield Move("approve", pull.number, "ben")
    return pull


def _merge(pull):
    if not pull.is_merged:
        yield Move("merge", pull.number)


def _merged(world, edit, *, approved=True):
    yield from _merge((yield from _proposed(world, edit, approved=approved)))


def _an_outsider(world, table):
    readers = {cell.group for cell in world.estate.sight() if cell.table == table}
    return next((group for group in ("interns", *GROUPS) if group not in readers), "interns")


def _revoke(place, group):
    return Move("by_hand", f"REVOKE SELECT ON {estate.kind_of(place)} {place} FROM {group}")


def _another_run(world, dice):
    if dice.random() < 0.6:
        yield from _merged(world, edits.harmless(world, dice) if dice.random() < 0.3 else {("readme",): str(world.now)})
    yield Move("apply")


def _exposure(dice):
    """It touches nothing that has a contract."""
    place = dice.choice([LOOSE, SCHEMA, CATALOG])
    yield Move("by_hand", f"GRANT SELECT ON {estate.kind_of(place)} {place} TO interns")
    scripts = [
        f"ALTER TABLE {LOOSE} ALTER COLUMN email DROP MASK",
        estate.create_function("legacy", "v") + estate.hand_over("legacy"),
        estate.classify(LOOSE, "phone", dice.choice(["true", "ssn", ""])),
    ]
    yield Move("by_hand", dice.choice(scripts))


@plot("a run meets a revoke by hand")
def revoke_behind_a_stale_tag(world, dice):
    place, group = dice.choice([OPEN, OPEN, SCHEMA]), _an_outsider(world, OPEN)
    yield from _merged(world, {("grant", place, group): "SELECT"})
    yield dice.choice([Move("apply", "mark"), Move("apply", None, ("mark", "expired", ""))])
    yield _revoke(place, group)
    yield from _another_run(world, dice)


@plot("a run meets a revoke by hand")
def revoke_and_lose_the_tag(world, dice):
    group = _an_outsider(world, OPEN)
    yield Move("land", {("grant", OPEN, group): "SELECT"})
    yield _revoke(OPEN, group)
    yield Move("put_tag", dice.choice([None, 1]))
    yield from _another_run(world, dice)


@plot("a run meets a revoke by hand")
def revoke_and_run_again(world, dice):
    """The first run may get only some of its grants through."""
    group = _an_outsider(world, OPEN)
    yield from _merged(world, {("grant", GLOB, group): "SELECT"})
    index = len(world.applies)
    yield Move("apply", "mark", dice.choice([None, ("elevated", "denied", "GRANT SELECT ON TABLE `main`.`s`.`b`")]))
    yield _revoke(OPEN, group)
    yield Move("run_again", index, dice.choice(["plan", "elevated", "elevated"]))


@plot("a run meets a revoke by hand")
def revoke_with_a_spare_approval(world, dice):
    """Two pull requests ask for one grant, and the second is merged after the first has been taken back."""
    group = _an_outsider(world, OPEN)
    spare = yield from _proposed(world, {("grant", OPEN, group): "SELECT"})
    yield Move("land", spare.edit)
    yield _revoke(OPEN, group)
    yield Move("land", dict.fromkeys(spare.edit)) if dice.random() < 0.7 else Move("apply")
    yield from _merge(spare)
    yield Move("apply")


@plot("protection changed after an approval")
def overtake_an_approval(world, dice):
    lifts = [{("mask", OPEN, "email"): REMOVE}, {("row_filter", OPEN): REMOVE}]
    others = [*lifts, {("function", "some_rows"): "true"}]
    first = dice.choice([{("grant", OPEN, _an_outsider(world, OPEN)): "SELECT"}] * 4 + lifts)
    pull = yield from _proposed(world, first)
    if world.facts.get(("mask", OPEN, "email")) == "legacy" and dice.random() < 0.5:
        yield Move("by_hand", estate.create_function("legacy", "v") + estate.hand_over("legacy"))
    else:
        yield Move("land", dice.choice([other for other in others if other != first]))
    yield from _merge(pull)
    yield Move("apply")


@plot("a plan would open data, and lacks an approval")
def let_an_approval_age(world, dice):
    pull = yield from _proposed(world, {("grant", OPEN, _an_outsider(world, OPEN)): "SELECT"})
    yield Move("wait", 40)
    yield from _merge(pull)
    yield Move("apply")


@plot("PII is open and no contract differs")
def expose_by_hand(world, dice):
    yield from _exposure(dice)


@plot("PII is open and no contract differs")
def drop_a_policy_that_the_reader_cannot_list(world, dice):
    tag = f"ALTER TABLE {LOOSE} ALTER COLUMN phone SET TAGS ('kind' = 'phone');"
    yield Move("by_hand", estate.create_policy("unlisted", (), None, f"TABLE {LOOSE}") + tag)
    yield Move("by_hand", estate.classify(LOOSE, "phone") + f"GRANT SELECT ON TABLE {LOOSE} TO interns")
    yield Move("set_quirks", "policies-need-manage")
    if world.estate.has_policy("unlisted", f"TABLE {LOOSE}"):
        yield Move("by_hand", f"DROP POLICY unlisted ON TABLE {LOOSE}")
    yield Move("set_quirks")


@plot("a grant outlasts its approved day")
def prolong_a_grant_unapproved(world, dice):
    fact = ("grant", dice.choice([OPEN, OPEN, GLOB, SCHEMA]), _an_outsider(world, OPEN))
    temporary, longer = f"SELECT until {edits.in_days(world, 2)}", f"SELECT until {edits.in_days(world, 300)}"
    if dice.random() < 0.6:
        yield Move("land", {fact: temporary})
    else:
        yield from _merged(world, {fact: temporary})
    yield from _merged(world, {fact: dice.choice(["SELECT", longer])}, approved=False)
    yield Move("apply")
    yield Move("wait", 4)


@plot("restricted PII is open")
def loosen_a_safeguard_unapproved(world, dice):
    looser = [{("rule", "pii-unmasked"): "off"}, {("waiver", LOOSE): edits.in_days(world, 30)}]
    yield from _merged(world, dice.choice(looser), approved=False)
    yield Move("apply")
    yield from _exposure(dice)


@plot("a plan would open restricted PII")
def dodge_a_guardrail(world, dice):
    group = _an_outsider(world, GUARDED)
    pii, way = dice.choice([("ssn", "grant"), ("", "grant"), ("true", "owner"), ("true", "owner")])
    yield Move("by_hand", estate.classify(GUARDED, "badge", pii))
    yield Move("land", {("owner", GUARDED): group} if way == "owner" else {("grant", GUARDED, group): "SELECT"})


@plot("an apply opens data")
def grant_behind_protection_that_only_seems_to_hide(world, dice):
    weak = {("function", name): FUNCTIONS[name].bodies[-1] for name in dice.sample(["hide_contact", "some_rows"], 2)}
    weak = dict(list(weak.items())[: dice.choice([1, 2, 2])])
    yield Move("land", weak | {("pii", OPEN, "contact"): "internal", ("mask", OPEN, "contact"): "hide_contact"})
    yield Move("land", {("grant", OPEN, "interns"): "SELECT"})


@plot("a plan would open data, and lacks an approval")
def retag_what_a_mask_reads(world, dice):
    yield Move("land", {("mask", OPEN, "email"): "by_tier", ("grant", OPEN, "analysts"): "SELECT"})
    yield from _merged(world, {("tag", OPEN, None, "tier"): "public"}, approved=False)
    yield Move("apply")


@plot("a fault cuts an apply short")
def fail_to_close_before_opening(world, dice):
    grant = {("grant", OPEN, _an_outsider(world, OPEN)): "SELECT"}
    swap = {("grant", place, "analysts"): REMOVE if place == OPEN else None for place in (OPEN, GLOB)}
    edit, closing = dice.choice(
        [
            (grant | {("mask", OPEN, "badge"): "hide"}, "SET MASK"),
            (grant | swap | {("mask", OPEN, "email"): REMOVE}, "REVOKE SELECT ON TABLE `main`.`s`.`a`"),
        ]
    )
    yield from _merged(world, edit)
    index = len(world.applies)
    yield Move("apply", None, ("elevated", "denied", closing))
    yield Move("run_again", index, "elevated")


@plot("PII is open only through views")
def expose_through_a_view_by_hand(world, dice):
    if ("grant", GLOB, "analysts") in world.facts:
        yield Move("land", {("grant", GLOB, "analysts"): None})
    yield Move("by_hand", estate.classify(LOOSE, dice.choice(["phone", "contact"])))
    view, verb, granted = dice.choice([(NEAR, "ALTER", FAR), (STRAY, "CREATE OR REPLACE", STRAY)])
    yield Move("by_hand", f"{estate.define_view(view, LOOSE, verb=verb)} GRANT SELECT ON TABLE {granted} TO interns")


@plot("protection changed after an approval")
def change_what_is_beneath_an_approved_view(world, dice):
    pull = yield from _proposed(world, {("grant", FAR, _an_outsider(world, FAR)): "SELECT"})
    if dice.random() < 0.6:
        yield Move("by_hand", estate.define_view(NEAR, dice.choice([LOOSE, GUARDED])))
    else:
        yield Move("land", dice.choice([{("mask", OPEN, "email"): REMOVE}, {("row_filter", OPEN): REMOVE}]))
    yield from _merge(pull)
    yield Move("apply")


@plot("a fault cuts an apply short")
def fail_to_close_beneath_a_view(world, dice):
    """The grant waits for a mask two levels down, or lifting a mask there waits for the revoke."""
    group = _an_outsider(world, FAR)
    edit, closing = {("grant", FAR, group): "SELECT", ("mask", OPEN, "badge"): "hide"}, "SET MASK"
    if dice.random() < 0.5:
        yield Move("land", {("grant", FAR, group): "SELECT"})
        edit, closing = {("grant", FAR, group): REMOVE, ("mask", OPEN, "email"): REMOVE}, "REVOKE"
    yield from _merged(world, edit)
    index = len(world.applies)
    yield Move("apply", None, ("elevated", "denied", closing))
    yield Move("run_again", index, "elevated")


@plot("a plan would open restricted PII")
def unmask_a_field_beneath_a_view(world, dice):
    """Only the view has a reader, and the new mask still hides the struct's other field."""
    yield Move("by_hand", estate.define_view(NEAR, GUARDED) + f"GRANT SELECT ON TABLE {FAR} TO interns")
    field = {("pii", GUARDED, "contact.email"): "restricted", ("mask", GUARDED, "contact"): "hide_contact"}
    yield Move("land", field)
    yield Move("land", {("function", "hide_contact"): FUNCTIONS["hide_contact"].bodies[-1]})


@plot("a deleted line is revoked")
def leave_one_of_two_roles(world, dice):
    """The other role still gives some of what the first did."""
    group, (first, second) = _an_outsider(world, OPEN), dice.sample(edits.TEAMS, 2)
    roles = {("reach", first): ("write", "main.*.*a*", NEAR), ("reach", second): ("read", GLOB, GUARDED)}
    yield Move("land", roles | {("member", team, group): "SELECT" for team in edits.TEAMS})
    yield _revoke(LOOSE, group)
    yield Move("land", {("member", first, group): None})


@plot("a repair ends a grant")
def prolong_a_member_unapproved(world, dice):
    team = dice.choice(edits.TEAMS)
    fact = ("member", team, _an_outsider(world, OPEN))
    yield Move("land", edits.reach(world, dice, team) | {fact: f"SELECT until {edits.in_days(world, 2)}T03:00:00Z"})
    yield from _merged(world, {fact: "SELECT"}, approved=False)
    yield Move("wait", 2)
    yield Move("repair")


@plot("a repair closes data")
def rebuild_behind_an_unapproved_merge(world, dice):
    """The tag says that the merge was applied. The first repair dies half-way."""
    yield Move("by_hand", f"GRANT SELECT ON SCHEMA {SCHEMA} TO interns")
    lifted = {("mask", OPEN, "email"): dice.choice([REMOVE, None, "by_tier"])}
    yield from _merged(world, lifted | {("grant", OPEN, "hr"): "SELECT"}, approved=False)
    yield Move("put_tag", 0)
    yield Move("rebuild", OPEN)
    yield Move("repair_dry")
    yield Move("repair", (OPEN,), ("expired", dice.choice(["ROW FILTER", "TAGS"])))
    yield Move("repair")


@plot("a repair writes")
def repair_where_the_contract_hides_less(world, dice):
    """What was applied is a tag that opens a mask, and a mask that has since been swapped for a better one."""
    weak = {("mask", OPEN, "email"): "by_tier", ("mask", OPEN, "badge"): "by_tier"}
    yield Move("land", weak | {("tag", OPEN, None, "tier"): "public"})
    yield Move("by_hand", f"ALTER TABLE {OPEN} ALTER COLUMN badge SET MASK main.security.veil")
    yield Move("by_hand", f"ALTER TABLE {OPEN} UNSET TAGS ('tier'); ALTER TABLE {OPEN} DROP ROW FILTER")
    yield Move("repair")
