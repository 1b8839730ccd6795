"""Loads every bundle under a folder with ContractForge, and keeps nothing."""

import sys
from pathlib import Path

from contractforge_core.contracts.bundle import load_contract_bundle

if __name__ == "__main__":
    for path in Path(sys.argv[1]).rglob("*.ingestion.yaml"):
        load_contract_bundle(path)
