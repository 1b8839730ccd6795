"""Measures the reconciler beside ContractForge on generated bundles. docs/performance.md has the method."""

import argparse
import os
import platform
import tempfile
from importlib.metadata import version
from pathlib import Path

from company import Company
from rows import ROWS, Bench

_LIBRARIES = ("pyyaml", "databricks-sdk", "contractforge-core", "contractforge-databricks")


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    targets = [row for row in ROWS if row != "profile"]
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=targets, help="default: all but profile")
    parser.add_argument("--sizes", nargs="+", type=positive, default=[1000, 10_000], help="default: 1000 10000")
    parser.add_argument("--apply-size", type=positive, default=1000, help="for no-op and first-apply; default: 1000")
    parser.add_argument("--groups", type=positive, default=2000, help="for people; default: 2000")
    parser.add_argument("--users", type=positive, default=20_000, help="for people; default: 20000")
    parser.add_argument("--tables", type=positive, default=1000, help="for people, with as many views; default: 1000")
    parser.add_argument("--latency", type=int, default=50, help="milliseconds added to each request; default: 50")
    parser.add_argument("--runs", type=positive, default=3, help="of each CPU comparison; default: 3")
    parser.add_argument("--work", type=Path, help="keeps what is generated, for the next run")
    options = parser.parse_args()
    libraries = ", ".join(f"{name} {version(name)}" for name in _LIBRARIES)
    print(f"Python {platform.python_version()}, {os.cpu_count()} cores; {libraries}")
    print(f"Remote figures are simulated: the sandbox, with {options.latency} ms added to each request.")
    with tempfile.TemporaryDirectory(prefix="bench-") as scratch:
        work = (options.work or Path(scratch)).resolve()
        company = Company(work, options.groups, options.users, options.tables)
        bench = Bench(work, options.sizes, options.apply_size, options.latency, options.runs, company)
        for row in options.rows:
            print(row, flush=True)
            ROWS[row](bench)


if __name__ == "__main__":
    main()
