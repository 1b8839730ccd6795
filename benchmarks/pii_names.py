"""Precision and recall of the judgement of names: `python -m benchmarks.pii_names`."""

from pathlib import Path

from reconciler.analysis.classify.names import guesses

SETS = Path(__file__).with_name("pii_sets")


def judged(path: Path) -> tuple[set[str], set[str], int]:
    """The columns that are labelled personal, those that are found, and how many there are in all."""
    labelled, found, total = set(), set(), 0
    for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), start=1):
        if not line.startswith("#"):
            table, *cells = line.split()
            columns = [(n.lstrip("+"), kind or "string", "") for n, _, kind in (cell.partition(":") for cell in cells)]
            names = [f"{number}:{table}.{name}" for name, _, _ in columns]
            labelled |= {name for name, cell in zip(names, cells, strict=True) if cell.startswith("+")}
            found |= {names[at] for at, _ in guesses(table, columns)}
            total += len(cells)
    return labelled, found, total


if __name__ == "__main__":
    for each in sorted(SETS.glob("*.txt")):
        labelled, found, total = judged(each)
        right = len(labelled & found)
        print(f"{each.stem}: {total} columns, precision {right}/{len(found)}, recall {right}/{len(labelled)}")
        print("  false alarms:", *sorted(found - labelled))
        print("  missed:", *sorted(labelled - found))
