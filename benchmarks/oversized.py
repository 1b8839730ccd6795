"""Projects that pass one limit each, in the shapes that cost most to find out."""

from collections.abc import Iterator
from pathlib import Path

_FILES = {
    "5 MB": lambda: "a: " + "x" * 5_000_000,
    "nesting": lambda: "a: " + "[" * 2_000_000 + "]" * 2_000_000,
    "an alias bomb": lambda: "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 10}]\n" for n in range(12)),
    "merge keys": lambda: "b: &b {" + "".join(f"k{n}: v, " for n in range(1000)) + "}\na:\n" + "- {<<: *b}\n" * 100_000,
    "scalars": lambda: "a: [" + "x," * 2_400_000 + "]",
    "lines": lambda: "a:\n" + "- x\n" * 1_200_000,
    "lists": lambda: "a: [" + "[]," * 1_600_000 + "]",
    "aliases after 900,000 scalars": lambda: "a: &a [" + "x," * 900_000 + "]\nb: *a",
}


def projects(work: Path) -> Iterator[tuple[str, Path]]:
    for number, (name, text) in enumerate(_FILES.items()):
        folder = work / f"oversized-{number}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "t.annotations.yaml").write_text(text(), encoding="utf-8")
        yield name, folder
    folder = work / "oversized-bundles"
    folder.mkdir(exist_ok=True)
    for number in range(100_001):
        (folder / f"t{number}.access.yaml").touch()
    yield "100,001 bundles", folder
