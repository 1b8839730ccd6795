"""A catalog and contracts whose plan has every kind of change that is written."""

from tests.support.bench import FILTER, grant, policy

TABLES = ["swapped", "by_policy", "redefined"]
ROWS = [("1", "a@example.com", "555", "US"), ("2", "b@example.com", "556", "EU")]
LIVE = f"""
INSERT INTO main.s.t VALUES {", ".join(f"({row[0]}, {repr(row[1:])[1:]}" for row in ROWS)};
{"".join(f"CREATE TABLE main.s.{table} AS SELECT * FROM main.s.t;" for table in TABLES)}
CREATE GOVERNED TAG kind VALUES ('email');
CREATE FUNCTION main.s.leaky(v STRING) RETURNS STRING RETURN v;
ALTER TABLE main.s.swapped ALTER COLUMN phone SET MASK main.s.hide;
ALTER TABLE main.s.swapped SET ROW FILTER main.s.only_eu ON (region);
ALTER TABLE main.s.swapped SET TAGS ('old' = 'x');
ALTER TABLE main.s.redefined ALTER COLUMN email SET MASK main.s.leaky;
GRANT EXECUTE ON FUNCTION main.s.leaky TO `eng`;
GRANT SELECT ON TABLE main.s.swapped TO `eng`;
GRANT SELECT ON TABLE main.s.redefined TO `eng`;
"""


def declare_every_kind(bench):
    bench.sql(LIVE)
    bench.function("veil", "'***'")
    bench.function("leaky", "'***'")
    bench.declare("schema", policies=[policy()])
    swapped = {
        "grants": [grant("analysts")],
        "column_masks": [{"column": "email", "function": "main.s.veil"}],
        "row_filters": [FILTER],
        "remove": {"grants": [grant("eng")], "column_masks": "phone"},
    }
    bench.contract("swapped", annotations={"table": {"description": "d", "remove_tags": "old"}}, access=swapped)
    tagged = {"columns": {"email": {"tags": {"kind": "email"}}}}
    bench.contract("by_policy", annotations=tagged, access={"grants": [grant("analysts")]})
    bench.contract("redefined", access={"grants": [grant("eng"), grant("Data-Engineers")]})
    bench.contract("t", access={"owner": "bots", "grants": [grant("admin@example.com")]})
    bench.write("t.quality.yaml", {"constraints": True, "primary_key": "id"})
    bench.sql("GRANT SELECT ON TABLE main.s.t TO `admin@example.com`")
