"""A pipeline with a contract at each boundary, and three faults that stop it. Needs the `pandas` extra.

Run: python examples/pipeline.py
"""

import pandas as pd

from reconciler import Check, Column, ContractViolationError, DataContract

RAW = DataContract(
    name="raw_orders",
    version="1.0.0",
    columns={
        "order_id": Column("int64", nullable=False),
        "email": Column("string", pii=True),
        "amount": Column("string", checks=[Check.parses_as("double")], null_values=["n/a"]),
        "status": Column("string"),
    },
    min_row_count=100,
)
CLEAN = DataContract(
    name="orders",
    version="2.1.0",
    columns={
        "order_id": Column("int64", nullable=False, checks=[Check.unique()]),
        "email": Column("string", pii=True, checks=[Check.matches(r"^[^@ ]+@[^@ ]+$")]),
        "amount": Column("double", nullable=False, checks=[Check.greater_than(0)]),
        "status": Column("string", nullable=False, checks=[Check.isin(["open", "paid"])]),
    },
    min_row_count=100,
    max_null_rate=0.05,
)


def extract() -> pd.DataFrame:
    numbers = range(1, 201)
    return pd.DataFrame(
        {
            "order_id": numbers,
            "email": [f"customer{n}@example.com" for n in numbers],
            "amount": ["n/a" if n % 50 == 0 else f"{n}.50" for n in numbers],
            "status": ["PAID" if n % 3 else "Open" for n in numbers],
        }
    )


def transform(raw: pd.DataFrame) -> pd.DataFrame:
    typed = raw.assign(amount=pd.to_numeric(raw["amount"], errors="coerce"), status=raw["status"].str.lower())
    return typed.dropna(subset=["amount"])


def run(title: str, extracted: pd.DataFrame) -> None:
    print(f"\n{title}")
    try:
        orders = CLEAN.enforce(transform(RAW.enforce(extracted)))
    except ContractViolationError as stopped:
        print(f"Stopped. {stopped}")
    else:
        print(f"Loaded {len(orders)} rows.")


if __name__ == "__main__":
    source = extract()
    run("A good day", source)
    run("The source renames a column", source.rename(columns={"amount": "amount_usd"}))
    run("The export is cut short", source.head(50))
    run("A fifth of the addresses are lost", source.assign(email=source["email"].mask(source["order_id"] % 5 == 1)))
