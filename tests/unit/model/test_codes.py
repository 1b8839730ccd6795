"""The registry of finding codes, and its page in the manual."""

import re

from reconciler.model import codes
from tests.support.paths import ROOT


def test_the_manual_has_each_code_with_its_meaning():
    _, *sections = (ROOT / "docs/finding-codes.md").read_text().split("\n## ")
    listed = {each.partition("\n")[0]: dict(re.findall(r"^\| `(.+?)` \| (.+) \|$", each, re.M)) for each in sections}
    assert listed == codes.MEANINGS


def test_each_code_is_registered_once_and_used():
    source = "".join(path.read_text() for path in (ROOT / "reconciler").rglob("*.py") if path.name != "codes.py")
    names = {name for name, value in vars(codes).items() if name.isupper() and isinstance(value, str)}
    assert len(names) == len({getattr(codes, name) for name in names}) == sum(map(len, codes.MEANINGS.values()))
    assert names - set(re.findall(r"\bcodes\.(\w+)", source)) == set()
