"""Members follow their group: listed while they are few, and otherwise counted."""

import csv
import io

from tests.support.bench import BOT, SET_MASK, grant

USERS = [f"u{n}@example.com" for n in range(90)]


def crowd(bench, tables):
    bench.sql(
        "".join(f"CREATE USER `{user}`;" for user in USERS)
        + f"ALTER GROUP eng ADD USER {', '.join(f'`{user}`' for user in USERS)};"
        + "".join(f"CREATE TABLE main.s.a{n} (i INT);" for n in range(tables - 1))
    )


def test_many_members_are_counted_and_are_listed_on_request(bench):
    crowd(bench, 50)
    bench.sql(f"GRANT SELECT ON TABLE main.s.t TO `{USERS[0]}`")
    bench.declare("schema", grants=[grant("eng")])
    planned, listed = bench.plan().json, bench.json("plan", "--members").json
    counts = {entry["securable"]: entry["members_left_out"] for entry in planned["access_changes"]}
    assert (len(planned["access_changes"]), counts["main.s.a0"], counts["main.s.t"]) == (50, 90, 89)
    assert (len(listed["access_changes"]), listed["digest"]) == (50 * 91 - 1, planned["digest"])
    assert {entry["through"] for entry in listed["access_changes"]} == {None, "eng"}
    assert "eng and up to 90 others can now read" in bench.run("show", "plan.json").out


def test_users_whom_no_one_group_gives_access_are_named(bench):
    crowd(bench, 1)
    bench.sql(f"""ALTER GROUP bots ADD USER `{USERS[1]}`, `{USERS[2]}`;
        REVOKE USE SCHEMA ON CATALOG main FROM `account users`; GRANT USE SCHEMA ON SCHEMA main.s TO bots""")
    bench.contract(access={"grants": [grant("eng")]})
    assert [(e["principal"], e["through"]) for e in bench.plan().json["access_changes"]] == [
        (u, None) for u in USERS[1:3]
    ]


def test_access_lists_the_same_people_in_each_format(bench):
    crowd(bench, 2)
    bench.sql("GRANT SELECT ON SCHEMA main.s TO eng")
    fields = ("principal", "securable", "ability")
    rows = csv.DictReader(io.StringIO(bench.run("access", "main.s", "--format", "csv").out))
    entries = bench.json("access", "main.s").json["access"]
    assert [[row[each] for each in fields] for row in rows] == [[entry[each] for each in fields] for entry in entries]
    assert sum(entry["through"] == "eng" for entry in entries) == 180
    counted = bench.json("access", "main.s", "--no-members").json["access"]
    assert len(counted) + sum(entry.get("members_left_out", 0) for entry in counted) == len(entries)


def test_a_doubt_about_earlier_access_is_not_a_doubt_about_pii(bench):
    bench.sql(f"""{SET_MASK} ALTER TABLE main.s.t ALTER COLUMN email SET TAGS ('pii' = 'true');
        GRANT SELECT ON TABLE main.s.t TO eng; GRANT READ METADATA, BROWSE ON CATALOG main TO bots""")
    bench.contract(access={"grants": [grant("analysts"), grant("eng")]})
    bench.call_as(BOT)
    assert bench.plan().json["access_changes"][0]["doubts"] == ["change", "pii"]
    assert "[unknown: may see PII in the clear]" in bench.run("show", "plan.json").out
    bench.sql("GRANT EXECUTE ON FUNCTION main.s.hide TO bots")
    assert bench.plan().json["access_changes"][0]["doubts"] == ["change"]
    assert "(PII with a mask: email)  [may have had this already]" in bench.run("show", "plan.json").out
