"""What pull requests change. Each generator takes the world and the dice, and gives an edit, or None."""

from datetime import timedelta

from tests.life_cycle.contracts import GLOB, REMOVE
from tests.life_cycle.estate import DECLARED_FUNCTIONS, EXEMPT, FUNCTIONS, GOVERNED, GROUPS, SCHEMA, TABLES, VIEWS

OPEN, GUARDED = GOVERNED  # at first only the second has restricted PII, so guardrails let the first be opened
TEAMS = ("readers", "auditors")  # the role files
EDITS = {}  # to their weights


def edit(weight):
    def register(generator):
        EDITS[generator] = weight
        return generator

    return register


def a_table(dice, among=GOVERNED):
    """Mostly the same one, so that moves meet."""
    return dice.choice([among[0], among[0], *among])


def a_group(dice):
    return dice.choice(["interns", *GROUPS])


def in_days(world, days):
    return (world.now + timedelta(days=days)).date().isoformat()


def _a_day(world, dice):
    return in_days(world, dice.choice([1, 3, 30]))


def _an_end(world, dice):
    """A life's clock stays near 09:00 UTC, so on its day the first time is past and the second is not."""
    return _a_day(world, dice) + dice.choice(["", "", "T11:00:00+08:00", "T07:00:00-08:00"])


def _a_fact(world, dice, *kinds):
    present = sorted((fact for fact, value in world.facts.items() if fact[0] in kinds and value != REMOVE), key=str)
    return dice.choice(present) if present else None


def founding(dice):
    """Contracts that expose nothing, with something of most kinds in them."""
    facts = {("function", name): FUNCTIONS[name].bodies[0] for name in DECLARED_FUNCTIONS}
    has_policy = dice.random() < 0.5
    if has_policy:
        facts["policy",] = (dice.choice([None, EXEMPT]), dice.choice([None, "closed"]))
    for table in GOVERNED:
        sensitivity = "internal" if table == OPEN else "restricted"
        facts["pii", table, "email"] = sensitivity
        facts["mask", table, "email"] = dice.choice(["hide", "hide", "legacy"])
        if table == OPEN or dice.random() < 0.3:
            facts["row_filter", table] = "some_rows"
        if (chance := dice.random()) < 0.3:
            path, level = ("contact", "internal") if chance < 0.1 else ("contact.email", sensitivity)
            facts["pii", table, path] = level
            facts["mask", table, "contact"] = "hide_contact"
        if has_policy:
            facts |= {("tag", table, "phone", "kind"): "phone", ("tag", table, None, "zone"): "closed"}
            facts["pii", table, "phone"] = sensitivity
    return facts | {("grant", dice.choice([OPEN, GLOB]), "analysts"): "SELECT"}


@edit(10)
def grant(world, dice):
    place = dice.choice([a_table(dice)] * 4 + [GLOB, SCHEMA, *VIEWS])
    privilege = dice.choice(["SELECT"] * 6 + ["ALL PRIVILEGES"] + ["MODIFY"] * (place not in VIEWS))
    return {("grant", place, a_group(dice)): privilege + f" until {_an_end(world, dice)}" * (dice.random() < 0.35)}


@edit(7)
def join(world, dice):
    team = dice.choice(TEAMS)
    line = {("member", team, a_group(dice)): "SELECT" + f" until {_an_end(world, dice)}" * (dice.random() < 0.4)}
    return line if ("reach", team) in world.facts else line | reach(world, dice, team)


@edit(3)
def leave(world, dice):
    fact = _a_fact(world, dice, "member")
    return fact and {fact: None}


@edit(2)
def reach(world, dice, team=None):
    """`*a*` matches the first table and every view."""
    name = dice.choice([OPEN, SCHEMA, GLOB, GLOB, "main.w.*", "main.*.*a*"])
    excepted = dice.choice([None, OPEN, GUARDED, "main.*.*r"]) if "*" in name else None
    return {("reach", team or dice.choice(TEAMS)): (dice.choice(["read", "read", "write"]), name, excepted)}


@edit(1)
def offboard(world, dice):
    fact = _a_fact(world, dice, "offboarded")
    return {fact: None} if fact else {("offboarded", a_group(dice)): True}


@edit(2)
def take_grant_away(world, dice):
    fact = _a_fact(world, dice, "grant")
    return fact and {fact: None if fact[1] == GLOB else dice.choice([None, REMOVE])}


@edit(4)
def change_expiry(world, dice):
    temporary = sorted(f for f, value in world.facts.items() if f[0] in ("grant", "member") and " until " in value)
    if not temporary:
        return None
    fact = dice.choice(temporary)
    return {fact: world.facts[fact].partition(" until ")[0] + dice.choice(["", "", f" until {_an_end(world, dice)}"])}


@edit(1)
def access_policy(world, dice):
    return dice.choice([{("exclusive", a_table(dice)): True}, {("on_drift", a_table(dice)): "reconcile"}])


@edit(2)
def protect(world, dice):
    table = a_table(dice)
    return dice.choice(
        [
            {("mask", table, "email"): dice.choice(["hide", "legacy", "by_tier"])},
            {("mask", table, "contact"): "hide_contact", ("pii", table, "contact"): "internal"},
            {("row_filter", table): "some_rows"},
        ]
    )


@edit(6)
def lift(world, dice):
    """Deleting the line leaves the protection in place, with no contract."""
    fact = _a_fact(world, dice, "mask", "row_filter", "policy")
    return fact and {fact: dice.choice([REMOVE, REMOVE, REMOVE, None])}


@edit(3)
def function(world, dice):
    name = dice.choice(DECLARED_FUNCTIONS)
    return {("function", name): dice.choice(FUNCTIONS[name].bodies)}


@edit(1)
def policy(world, dice):
    table = a_table(dice)
    reach = {("tag", table, "phone", "kind"): "phone", ("tag", table, None, "zone"): "closed"}
    return reach | {("policy",): (dice.choice([None, EXEMPT]), dice.choice([None, "closed"]))}


@edit(3)
def tag(world, dice):
    """`tier` is an ordinary tag that a mask reads; `kind` and `zone` are governed, and drive the policy."""
    column, key, values = dice.choice(
        [(None, "tier", ["public", "private"]), (None, "zone", ["open", "closed"]), ("phone", "kind", ["phone"])]
    )
    if "by_tier" in world.facts.values() and dice.random() < 0.7:
        column, key, values = None, "tier", ["public"] * 4
    return {("tag", a_table(dice), column, key): dice.choice([*values, *values, REMOVE, None])}


@edit(2)
def pii_class(world, dice):
    column = dice.choice(["email", "email", "phone", "contact", "contact.email", "contact.city"])
    denial = ["none"] * (not column.startswith("contact"))  # it would conflict with a field's class
    return {("pii", a_table(dice), column): dice.choice(["restricted", "internal", *denial, None])}


@edit(2)
def owner(world, dice):
    return {("owner", a_table(dice)): a_group(dice)}


@edit(2)
def safeguard(world, dice):
    rule = {("rule", "pii-unmasked"): dice.choice(["off", "warning", "error"])}
    return dice.choice([rule, {("waiver", a_table(dice, TABLES + VIEWS)): _a_day(world, dice)}])


@edit(1)
def constraint(world, dice):
    """Only a planner sees them."""
    return {("not_null", a_table(dice)): dice.choice([True, True, REMOVE])} if world.setup.planner else None


@edit(2)
def harmless(world, dice):
    return {dice.choice([("readme",), ("description", a_table(dice))]): f"Version {len(world.pulls)}"}
