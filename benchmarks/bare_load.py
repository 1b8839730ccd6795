"""The floor: loads every YAML file under a folder with PyYAML's C loader, and keeps nothing."""

import sys
from pathlib import Path

import yaml

if __name__ == "__main__":
    for path in Path(sys.argv[1]).rglob("*.yaml"):
        yaml.load(path.read_bytes(), Loader=yaml.CSafeLoader)
