"""Times `enforce` and pandera's lazy validation on one pandas frame, with the same rules, in turns.

Run: pip install '.[pandas]' pandera && python benchmarks/enforce.py [--rows N] [--rounds N]
"""

import argparse
import os
import statistics
import time
from importlib.metadata import version

import numpy as np
import pandas as pd
import pandera.pandas as pa

from reconciler import Check, Column, ContractViolationError, DataContract

STATUSES = ["open", "paid", "shipped", "refunded"]
CODE = r"^[A-Z]{2}[0-9]{4}$"


def rules(*, unique):
    contract = DataContract(
        "orders",
        "1.0.0",
        {
            "order_id": Column("int64", nullable=False, checks=[Check.unique()] * unique),
            "amount": Column("float64", False, [Check.greater_than(0), Check.less_than_or_equal_to(100_000)]),
            "quantity": Column("int64", nullable=False, checks=[Check.greater_than_or_equal_to(1)]),
            "status": Column("string", nullable=False, checks=[Check.isin(STATUSES)]),
            "code": Column("string", checks=[Check.matches(CODE)]),
        },
    )
    schema = pa.DataFrameSchema(
        {
            "order_id": pa.Column("int64", unique=unique),
            "amount": pa.Column("float64", [pa.Check.gt(0), pa.Check.le(100_000)]),
            "quantity": pa.Column("int64", pa.Check.ge(1)),
            "status": pa.Column(str, pa.Check.isin(STATUSES)),
            "code": pa.Column(str, pa.Check.str_matches(CODE), nullable=True),
        }
    )
    return contract, schema


def orders(rows, bad_share):
    chance = np.random.default_rng(0)
    codes = pd.Series([f"{a}{b}{n:04}" for a in "ABCD" for b in "WXYZ" for n in range(10_000)] + ["bad"])

    def bad():
        return chance.random(rows) < bad_share

    def pick(values):
        """The last value is the bad one."""
        return values.array.take(np.where(bad(), len(values) - 1, chance.integers(0, len(values) - 1, rows)))

    return pd.DataFrame(
        {
            "order_id": chance.permutation(rows),
            "amount": np.where(bad(), -1.0, chance.uniform(1, 1000, rows)),
            "quantity": chance.integers(1, 10, rows),
            "status": pick(pd.Series([*STATUSES, "lost"])),
            "code": pick(codes),
        }
    )


def with_enforce(contract, frame):
    try:
        contract.enforce(frame)
    except ContractViolationError as fault:
        return sum(violation.rows_affected for violation in fault.violations)
    return 0


def with_pandera(schema, frame):
    try:
        schema.validate(frame, lazy=True)
    except pa.errors.SchemaErrors as fault:
        return len(fault.failure_cases)
    return 0


def compare(title, frame, rounds, *, unique):
    contract, schema = rules(unique=unique)
    sides = [(with_enforce, contract, []), (with_pandera, schema, [])]
    found = set()
    for validate, checks, _ in sides:
        validate(checks, frame.head(1000))  # imports
    for _ in range(rounds):
        for validate, checks, seconds in sides:
            started = time.perf_counter()
            found.add(validate(checks, frame))
            seconds.append(time.perf_counter() - started)
    assert len(found) == 1, f"they disagree on the number of faults: {found}"
    ours, theirs = (statistics.median(seconds) for _, _, seconds in sides)
    print(f"{title:<28}{found.pop():>9,}{ours:>9.2f} s{theirs:>9.2f} s{theirs / ours:>7.1f}x", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    libraries = ", ".join(f"{name} {version(name)}" for name in ("pandas", "pandera", "duckdb", "pyarrow"))
    print(f"{options.rows:,} rows, median of {options.rounds}, {os.cpu_count()} cores; {libraries}")
    print(f"{'':<28}{'faults':>9}{'enforce':>11}{'pandera':>11}")
    for name, share in (("clean", 0), ("1% bad", 0.01)):
        data = orders(options.rows, share)
        compare(name, data, options.rounds, unique=True)
        compare(f"{name}, without unique", data, options.rounds, unique=False)
