"""What can happen in a life.

A move is a function of the world and of plain values, so that a failure prints as steps that can be pasted into a
test. Its chooser gives those values, or None if the move makes no sense now, and a weight that may depend on the world.
"""

from functools import partial

from reconciler.sandbox import Fault, FaultKind, parse_quirks
from tests.life_cycle import estate
from tests.life_cycle.contracts import edited
from tests.life_cycle.edits import EDITS, a_group, a_table
from tests.life_cycle.estate import CATALOG, FUNCTIONS, NEAR, QUERIES, SCHEMA, STRAY, TABLES, VIEWS
from tests.life_cycle.world import TAG
from tests.support.loopback import DROP

_MOVES, _CHOOSERS = {}, []
# What a plan may be refused for, although it is approved and nothing is at fault.
_FAIR_REFUSALS = {"pii-unmasked", "unsafe-transition", "policy-conflict"}


class Move:
    def __init__(self, name, *arguments):
        self.name, self.arguments = name, arguments

    def __repr__(self):
        return f"Move({', '.join(map(repr, (self.name, *self.arguments)))})"

    def make(self, world):
        world.tick()
        _MOVES[self.name](world, *self.arguments)


def move(function):
    _MOVES[function.__name__] = function
    return function


def chooser(function):
    """It takes the world and the dice, and yields (weight, move, *arguments) for each move that it offers now."""
    _CHOOSERS.append(function)
    return function


def choose(world, dice):
    offers = [offer for each in _CHOOSERS for offer in each(world, dice)]
    _, function, *arguments = dice.choices(offers, [offer[0] for offer in offers])[0]
    return Move(function.__name__, *arguments)


# Pull requests


@move
def propose(world, author, edit):
    world.check(world.open_pull(author, edit))


@move
def plan_again(world, number):
    world.check(world.pulls[number])


@move
def approve(world, number, login):
    world.approve(world.pulls[number], login)


@move
def merge(world, number):
    world.merge(world.pulls[number])


@move
def land(world, edit):
    """A pull request from its opening to its apply, with no one in between."""
    pull = world.open_pull("dev", edit)
    world.merge(pull)
    settle(world)


@move
def found(world, facts):
    """The first contracts expose nothing, so nothing may be refused."""
    land(world, facts)
    assert world.promises.met["an approved plan converges"], world.applies[-1].log


def _an_edit(world, dice):
    edit = {}
    while edited(world.facts, edit) == world.facts:
        for generator in dice.choices(list(EDITS), list(EDITS.values()), k=dice.choice([1, 1, 1, 2, 3])):
            edit |= generator(world, dice) or {}
    return edit


def _is_stuck(world):
    last = world.applies[-1]
    return last.sha == world.history[-1] and not last.waiting and bool(_refusals(last) & _FAIR_REFUSALS)


@chooser
def _pull_requests(world, dice):
    unmerged = [pull for pull in world.pulls.values() if not pull.is_merged]
    passing = [pull for pull in unmerged if pull.passes]
    yield (14, 8, 2)[min(len(passing), 2)], propose, dice.choice(["dev", "dev", "ana"]), _an_edit(world, dice)
    yield 3 + 5 * any(pull.approved for pull in passing), land, _an_edit(world, dice)
    if reverted := world.merges[1:][-2:]:
        yield 1, propose, "dev", dice.choice(reverted).undo
        yield 20 * _is_stuck(world), land, reverted[-1].undo
    for pull in unmerged:
        is_ready = not pull.shown or pull.shown.digest in pull.approved
        yield (12 if is_ready else 2) if pull.passes else 0.3, merge, pull.number
        yield 0.5 * (pull.planned_on != world.history[-1]), plan_again, pull.number
    for pull in (*passing, world.merges[-1]):
        if pull.shown:
            is_new = pull.shown.digest not in pull.approved
            yield 25 if is_new else 0.5, approve, pull.number, "ben"
            yield 4 if is_new else 0.5, approve, pull.number, dice.choice(["ana", pull.author, "stranger"])


# The workflows


def _strike(world, kind, text):
    if kind == "github":
        method, path, how = text.split()
        answer = DROP if how == "drop" else (int(how), {"message": "Server Error"})
        world.github.faults += [(method, path, lambda *_: answer) for _ in range(3)]
    else:
        for server in world.servers.values():
            server.faults.waiting.append(Fault(FaultKind(kind), text))


def _go_on(world, before, fault):
    world.run_apply(before, fault and (fault[0], partial(_strike, world, *fault[1:])))


@move
def apply(world, before=None, fault=None, restore=None):
    """A new run. `before` is the job at which it waits, and `fault` is (job, kind, text)."""
    world.start_apply(restore)
    _go_on(world, before, fault)


@move
def resume(world, fault=None):
    _go_on(world, None, fault)


@move
def run_again(world, index, job, fault=None):
    """A run that had jobs left is cancelled. If the job never ran, the whole run starts again."""
    world.running = run = world.applies[index]
    run.again_from(job if run.result(job) in ("success", "failure") else "plan")
    _go_on(world, None, fault)


@move
def drift(world, kind=None, text=None):
    if kind:
        _strike(world, kind, text)
    world.promises.check_drift(world.drift, anyway=True)


def _turns_on_an_unread_function(plan):
    """The writer can read it, and refuses if it finds that the reviewer was shown too little."""
    protections = (each for table in plan.document["relies_on"].values() for each in table["protections"])
    return any(None in each["bodies"].values() for each in protections) or any(
        "may read tags" in (change.get("reason") or "") for change in plan.changes
    )


def _refusals(run):
    """The codes of what blocks its plan, or made one of its commands fail."""
    documents = [done.json for done in run.commands.values() if done.out.startswith("{")]
    return {
        finding["code"]
        for document in documents
        for finding in document["findings"]
        if finding.get("blocking") or (document["type"] == "error" and finding["level"] == "error")
    }


@move
def settle(world, is_approved_afresh=False):
    """With a fresh approval and no fault, the catalog becomes what the plan showed, and the base moves."""
    world.start_apply()
    run = world.run_apply(before="approval")
    plan = world.plans.get(run.id)
    if plan is None or not plan.document["complete"] or _refusals(run) & _FAIR_REFUSALS:
        world.run_apply()
        return
    world.run_apply(before="elevated")
    if run.result("approval") == "failure":
        assert world.merges[-1].shown is plan, f"The plan was not posted for approval.\n{run.log}"
        world.tick()
        world.approve(world.merges[-1], "ben")
        run.again_from("approval")
    world.run_apply()
    if "no-approval" in _refusals(run) and not is_approved_afresh:  # only the ledger knew that its approval was used
        world.tick()
        world.approve([pull for pull in world.merges if plan.digest in pull.approved][-1], "ben")
        settle(world, is_approved_afresh=True)
        return
    needs_a_planner = not world.setup.planner and _turns_on_an_unread_function(plan)
    if not _refusals(run) & (_FAIR_REFUSALS | {"stale-plan"} if needs_a_planner else _FAIR_REFUSALS):
        assert all(job["result"] != "failure" for job in run.jobs.values()), f"An approved plan failed.\n{run.log}"
        assert world.estate.sight() == plan.sights[1], f"The catalog is not what the plan showed.\n{run.log}"
        assert run.commands["mark"].code == 0, f"Changes are still pending.\n{run.log}"
        world.promises.check_converged(world.facts)
        world.repairs.note_converged(run)


_WRITES = ("GRANT", "REVOKE", "MASK", "ROW FILTER", "TAGS", "POLICY", "FUNCTION", "OWNER", "`ops`.")
_READS = ("column_masks", "column_tags", "row_filters", "permissions", "policies", "functions/", "`ops`.")
_ON_GITHUB = ("POST comments", "PATCH comments", "GET comments", "GET pulls")


def _a_fault(dice):
    """The kinds that are retried after a real pause are left to test_fault_sweep.py."""
    lasting = ["denied", "denied", "expired", "timeout", "lagging"]
    return dice.choices(
        [
            None,
            ("elevated", dice.choice(lasting), dice.choice(_WRITES[:1] * 3 + _WRITES)),
            ("elevated", "github", f"{dice.choice(_ON_GITHUB)} {dice.choice(['500', 'drop'])}"),
            ("mark", "expired", ""),
            (dice.choice(["plan", "standard", "elevated", "mark"]), dice.choice(lasting), dice.choice(_READS)),
        ],
        [10, 4, 1, 2, 2],
    )[0]


@chooser
def _workflows(world, dice):
    if world.running:
        yield 15, resume, _a_fault(dice)
    is_due = world.applies[-1].sha != world.history[-1] or world.is_stirred
    before = dice.choice([None] * 5 + ["standard", "elevated", "elevated", "mark", "mark"])
    restore = dice.choice([None] * 5 + [SCHEMA])
    yield 3 if world.running else 25 if is_due else 1, apply, before, _a_fault(dice), restore
    yield 1, settle
    yield 1, drift, dice.choice(["denied", "truncated", "expired"]), dice.choice(_READS)
    wrote = [index for index, run in enumerate(world.applies) if run.result("elevated") in ("success", "failure")]
    if wrote and not world.running:
        job = dice.choice(["plan", "approval", "elevated", "elevated"])
        yield 8 if is_due else 2, run_again, dice.choice(wrote[-2:]), job, _a_fault(dice)


# Repair


@move
def repair(world, names=(), fault=None):
    """`fault` is (kind, text). With `expired`, nothing gets through from that statement on, as if it had died there."""
    if fault:
        _strike(world, *fault)
    world.repairs.check_done(world.repair(names, is_dry=False), names, had_fault=bool(fault))


@move
def repair_dry(world):
    world.repair((), is_dry=True)


@chooser
def _repairs(world, dice):
    names = dice.choice([()] * 6 + [(a_table(dice),), (SCHEMA,), (a_table(dice, TABLES), "main.w")])
    text = dice.choice(["SET MASK", "ROW FILTER", "TAGS", "REVOKE", dice.choice(_READS)])
    fault = dice.choice([None] * 8 + [(kind, text) for kind in ("expired", "denied", "timeout", "lagging")])
    yield 20 if world.is_worn else 2, repair, names, fault
    yield 3 * world.is_worn, repair_dry


# By hand


@move
def by_hand(world, script):
    grants = world.estate.grants()
    world.estate.change(script)
    world.is_stirred |= script.startswith(("REVOKE", "DROP TABLE"))
    world.is_worn = True
    world.promises.note_by_hand(grants, is_revoke=script.startswith("REVOKE"))


@move
def rebuild(world, table):
    """As a pipeline does. The table loses its grants, tags and protection."""
    by_hand(world, f"DROP TABLE {table}; {estate.create_table(table)}")


@move
def put_tag(world, commits_back):
    """As anyone who can push. With None it is deleted."""
    world.promises.tag_was_touched = world.is_stirred = True
    commit = None if commits_back is None else world.history[max(0, len(world.history) - 1 - commits_back)]
    world.repairs.note_tag(commit)
    if commit is None:
        world.origin("update-ref", "-d", TAG)
    else:
        world.origin("tag", "--force", "--annotate", "--message", "Moved", TAG.removeprefix("refs/tags/"), commit)


@move
def set_quirks(world, *quirks):
    """From now on the workspace has these, and no others."""
    world.serve(parse_quirks(quirks))


@move
def wait(world, days):
    world.tick(days=days)
    world.is_worn = True


@chooser
def _by_hand(world, dice):
    table, group = a_table(dice, TABLES), a_group(dice)
    if grants := sorted(world.estate.grants()):
        place, holder = dice.choice(grants + [each for each in grants if each[1] != "analysts"] * 3)
        yield 6, by_hand, f"REVOKE ALL PRIVILEGES ON {estate.kind_of(place)} {place} FROM {holder}"
    place = dice.choice([table, table, SCHEMA, CATALOG, *VIEWS])
    yield 2, by_hand, f"GRANT SELECT ON {estate.kind_of(place)} {place} TO {group}"
    name = dice.choice(["legacy", "legacy", "veil", *FUNCTIONS])
    edit = estate.create_function(name, dice.choice(FUNCTIONS[name].bodies))
    yield 3, by_hand, edit + estate.hand_over(name) * (name != "by_tier" and dice.random() < 0.8)
    scripts = [
        f"ALTER TABLE {table} ALTER COLUMN email DROP MASK",
        f"ALTER TABLE {table} DROP ROW FILTER",
        f"ALTER TABLE {table} ALTER COLUMN email SET MASK main.security.veil",
        f"ALTER TABLE {table} ALTER COLUMN phone SET MASK main.security.legacy",
        f"ALTER TABLE {table} UNSET TAGS ('tier', 'zone')",
        f"COMMENT ON TABLE {table} IS 'By a pipeline'",
        estate.classify(table, dice.choice(["phone", "contact"]), dice.choice(["true", "ssn", ""])),
    ]
    if world.estate.has_policy("phones"):
        scripts.append(f"DROP POLICY phones ON SCHEMA {SCHEMA}")
    yield 3, by_hand, dice.choice(scripts)
    query = dice.randrange(len(QUERIES))
    yield 2, by_hand, estate.define_view(NEAR, dice.choice(TABLES), query)
    stray = estate.define_view(STRAY, dice.choice(TABLES), query, verb="CREATE OR REPLACE")
    yield 1, by_hand, f"{stray} GRANT SELECT ON TABLE {STRAY} TO {group}"
    yield 4, rebuild, table
    yield 3, put_tag, dice.choice([None, None, 0, 1, 2, 9])
    yield 2, wait, dice.choice([2, 4, 40])
