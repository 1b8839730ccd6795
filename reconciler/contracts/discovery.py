"""Finds bundles by the names of their files, and notices names that are almost right."""

import re
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from reconciler.contracts.files import in_use
from reconciler.contracts.problems import Problems
from reconciler.contracts.text import encoding_of
from reconciler.model import codes
from reconciler.model.findings import ReconcilerError, Source, error
from reconciler.model.securables import SECURABLES, WITH_OWN_FILE
from reconciler.model.spelling import near_miss, suggest
from reconciler.resources import schema_keys

MAX_BUNDLES = 100_000
PROJECT_FILES = ("project.yaml", "project.yml")
COMPANIONS = ("annotations", "access", "operations", "quality")
PROTECTION_KEYS = frozenset({"column_masks", "row_filters"})
# Each of these files stands alone, whatever else has its prefix.
STANDALONE = {each.word: each for each in WITH_OWN_FILE}
SHARED, ROLE, CLASSIFY = "grants", "role", "classify"
TAG = "tag"
# Other tools name files so too, so these kinds are known by what they hold.
_KNOWN_BY = {ROLE: "'members', 'read' or 'write'", CLASSIFY: "rule with 'columns'", TAG: "`target: {tag: KEY}`"}
_KNOWN_BY |= {word: f"`target: {{{word}: NAME}}`" for word, of in STANDALONE.items() if SECURABLES[of].collection}
_KNOWN_BY["metastore"] = "'grants'"
ACCESS_KEYS = PROTECTION_KEYS | {"grants", "access_policy", "revoke_unmanaged"}

_KINDS = ("ingestion", *COMPANIONS, "environment")
_EXTENSIONS = ("yaml", "yml", "json")
_OTHER_KINDS = (*STANDALONE, SHARED, ROLE, CLASSIFY)
_ALL_KINDS = (*_KINDS, *_OTHER_KINDS)
_ENDINGS = (
    *(f".{kind}.json" for kind in _KINDS),
    *(f".{k}.{e}" for k in _ALL_KINDS for e in ("yaml", "yml")),
)
_CONTRACT_IN_JSON = re.compile(rf'"target"\s*:\s*\{{\s*"({"|".join(STANDALONE)})"|"privileges"')
_BESIDE_A_TARGET = frozenset({"grants", "table", "columns", "policies", "body", *COMPANIONS})
# Kinds that people expect, each with where that is declared instead.
_EXPECTED_KINDS = {
    word: advice
    for words, advice in {
        "role permission privilege acl": "Give privileges to a group, in an access, grants or role file.",
        "tag comment": "Tags and comments are set in an annotations file. A NAME.tag.yaml needs `target: {tag: KEY}`.",
        "mask filter policy policies": "Masks, row filters and policies are declared in an access file.",
        "table view": "A table or a view is described by its annotations, access and quality files.",
        "group user recipient": "Contracts do not manage that.",
    }.items()
    for word in words.split()
}
_GOVERNING_KEYS = frozenset({"grants", "privileges", "members", "_metadata"})
# An environment file can have any name, and the rest are bundles', dbt's, Compose's and Kubernetes'.
_KEYS_OF_OTHER_FILES = frozenset(
    {"adapter", "parameters", "environment", "resources", "targets", "models", "sources", "services", "apiVersion"}
)
_NEVER_CONTRACTS = frozenset({"node_modules", "__pycache__"})
_JOINED_BY_ANOTHER_MARK = re.compile(rf"(.+)[-_ ]({'|'.join(_KINDS)})")
_KEY_OF_A_ROLE = re.compile(r"""\b(members|read|write)["']?\s*:""")
_TARGET_OF_A_TAG = re.compile(r"""(^|")target"?:\s*(#.*\n\s*)*(\{\s*)?"?tag"?:""", re.MULTILINE)
_TARGET = rf"""target["']?:\s*(#.*\n\s*)*(\{{\s*)?["']?({"|".join(STANDALONE)})"""
_KEY_OF_A_SECURABLE = re.compile(rf"""^(\{{ *)?["']?(grants|access_policy|remove|{_TARGET})["']?:""", re.MULTILINE)
_TARGETS = re.compile(r"""\btarget["']?\s*:((?:(?!\n\S)[^}]){0,999})""")
_PART = re.compile(r"""\b(schema|table)["']?\s*:[ \t]*["']?(\w[^\s,}"']*)""")
_TOP_LEVEL_KEY = re.compile(r"^(\w+):", re.MULTILINE)

Locate = Callable[[Path], Source]
Target = tuple[str | None, str | None]  # a schema and a table, as far as a file says


@dataclass(frozen=True, slots=True)
class BundleFiles:
    folder: Path
    prefix: str
    files: dict[str, Path] = field(default_factory=dict)  # by kind

    @property
    def describes_anything(self) -> bool:
        """An environment file on its own belongs to the project."""
        return any(kind != "environment" for kind in self.files)


def find_under(top: Path, locate: Locate, problems: Problems) -> Iterator[BundleFiles]:
    visited: set[Hashable] = set()
    listed: list[tuple[Path, list[str]]] = []
    waiting, count = [top], 0
    while waiting:
        try:
            identity, subfolders, names = in_use().folder(folder := waiting.pop())
        except OSError as problem:
            message = f"The folder {problem.filename} cannot be read: {problem.strerror}."
            problems.error(codes.UNREADABLE_FILE, None, message, "Check its permissions.")
            continue
        if identity in visited or "pyvenv.cfg" in names:
            continue
        visited.add(identity)
        wanted = (name for name in subfolders if name[0] != "." and name not in _NEVER_CONTRACTS)
        waiting += (folder / name for name in sorted(wanted, reverse=True))
        listed.append((folder, names))
        count += len({name.rsplit(".", 2)[0] for name in names if name.endswith(_ENDINGS)})
        if count > MAX_BUNDLES:
            message = f"There are more bundles under {top} than the limit of {MAX_BUNDLES:,}."
            raise ReconcilerError(error(codes.LIMIT, message, "Split the project."))
    for folder, names in listed:
        yield from _group(folder, names, locate, problems)


def find_one(path: Path, locate: Locate, problems: Problems) -> BundleFiles | None:
    """The bundle that `path` is the prefix or a file of."""
    try:
        _, subfolders, names = in_use().folder(path.parent)
    except OSError:
        return None
    names, prefix = [*subfolders, *names], path.name.rsplit(".", 2)[0] if in_use().is_file(path) else path.name
    own = [name for name in names if prefix in prefixes_meant_by(name)]
    return next((found for found in _group(path.parent, own, locate, problems) if found.prefix == prefix), None)


def find_beside(folder: Path, locate: Locate, problems: Problems) -> list[BundleFiles]:
    """The bundles in this folder itself that have an ingestion file."""
    try:
        names = in_use().folder(folder).names
    except OSError:
        return []
    return [found for found in _group(folder, names, locate, problems) if "ingestion" in found.files]


def targets_in(path: Path) -> set[Target] | None:
    """A glance at a file that does not load. It is empty if none can be made out, and None if it is no contract."""
    return in_use().glance(path, _targets)


def prefixes_meant_by(name: str) -> set[str]:
    """Those of the bundles that a file may belong to, however it is misnamed."""
    return {name.rsplit(".", 2)[0], _stem_of_near_miss(name)}


def _targets(start: bytes) -> set[Target] | None:
    text = re.sub(r"(?m)(^|[ \t])#.*", "", _decoded(start).lower())
    keys, ours = _TOP_LEVEL_KEY.findall(text), {key for kind in ("ingestion", *COMPANIONS) for key in schema_keys(kind)}
    is_anothers = keys and not any(key in ours or near_miss(key, ours) for key in keys)
    if is_anothers or (start and not text.strip()):
        return None
    parts = ({key: name.rpartition(".")[2] for key, name in _PART.findall(each)} for each in _TARGETS.findall(text))
    return {(each.get("schema"), each.get("table")) for each in parts if each}


def _group(folder: Path, names: list[str], locate: Locate, problems: Problems) -> list[BundleFiles]:
    bundles: dict[str, BundleFiles] = {}
    others = []
    for name in sorted(name for name in names if name[0] != "."):
        parts = name.rsplit(".", 2)
        path = folder / name
        if len(parts) < 3 or not _is_contract(path, parts[1], parts[2]):
            others.append(name)
            continue
        prefix, kind, _ = parts
        if prefix not in bundles:
            bundles[prefix] = BundleFiles(folder, prefix)
        files = bundles[prefix].files
        if kind in files:
            message = f"{files[kind].name} and {name} are both this bundle's {kind} file."
            problems.error(codes.DUPLICATE_SECTION, locate(path), message, "Keep one of them.")
        else:
            files[kind] = path
    for name in others:
        _check_stray(folder / name, bundles, locate, problems)
    return list(bundles.values())


def is_contract_file(path: Path) -> bool:
    parts = path.name.rsplit(".", 2)
    return path.is_file() and (path.name in PROJECT_FILES or (len(parts) == 3 and _is_contract(path, *parts[1:])))


def _is_contract(path: Path, kind: str, extension: str) -> bool:
    if kind == ROLE and extension in _EXTENSIONS:
        return in_use().glance(path, _is_a_role)
    if kind == CLASSIFY and extension in _EXTENSIONS:  # another tool's file of that name has neither
        return in_use().glance(path, _has_rules)
    if kind == TAG and extension in _EXTENSIONS:
        return in_use().glance(path, _is_a_tag)
    if kind in _OTHER_KINDS and extension == "json":
        return in_use().glance(path, _is_a_contract_in_json)
    if kind in _KNOWN_BY and extension in _EXTENSIONS:
        return in_use().glance(path, _governs)
    return kind in _ALL_KINDS and extension in _EXTENSIONS


def _governs(start: bytes) -> bool:
    """Other tools' models, connections and credentials are named so too."""
    is_ours = _KEY_OF_A_SECURABLE.search(_decoded(start)) is not None
    return is_ours and not _top_level_keys(start) & _KEYS_OF_OTHER_FILES


def _has_rules(start: bytes) -> bool:
    text = _decoded(start)
    return re.search(r"""\b(rules["']?\s*:\s*(\[\s*\]\W*)?$|(columns|pii)["']?\s*:)""", text) is not None


def _is_a_role(start: bytes) -> bool:
    """Kubernetes' and cloud roles are named so too."""
    return "apiVersion" not in (text := _decoded(start)) and _KEY_OF_A_ROLE.search(text) is not None


def _is_a_tag(start: bytes) -> bool:
    """Other tools' files are named so too."""
    return _TARGET_OF_A_TAG.search(_decoded(start)) is not None and not _top_level_keys(start) & _KEYS_OF_OTHER_FILES


def _is_a_contract_in_json(start: bytes) -> bool:
    """JSON Schemas and other tools' catalogs are named so too."""
    return '"$schema"' not in (text := _decoded(start)) and _CONTRACT_IN_JSON.search(text) is not None


def _top_level_keys(start: bytes) -> set[str]:
    return set(_TOP_LEVEL_KEY.findall(_decoded(start)))


def _decoded(start: bytes) -> str:
    return start.decode(encoding_of(start), errors="replace").replace("\r", "\n")


def _check_stray(path: Path, bundles: dict[str, BundleFiles], locate: Locate, problems: Problems) -> None:
    parts = path.name.rsplit(".", 2)
    if meant := _intended_name(path.name, bundles):
        message = f"The name {path.name} is almost that of a contract file, so it would not be read."
        problems.error(codes.MISNAMED_FILE, locate(path), message, f"Rename it to {meant}.")
    elif path.name not in PROJECT_FILES and near_miss(path.stem, ["project"]) and path.suffix in (".yaml", ".yml"):
        message = f"The name {path.name} is almost project.yaml, so it would not be read."
        problems.error(codes.MISNAMED_FILE, locate(path), message, "Rename it to project.yaml.")
    elif _reads_like_a_contract(path):
        message = f"{path.name} reads like a contract, but is not named like one, so it would not be read."
        advice = f"Name it PREFIX.KIND.yaml, where KIND is one of: {', '.join(_ALL_KINDS)}."
        problems.error(codes.MISNAMED_FILE, locate(path), message, advice)
    elif len(parts) == 3 and _is_of_unknown_kind(path, parts, bundles):
        message = f"{path.name} is named like a contract, but '{parts[1]}' is no kind of contract, so it is not read."
        advice = suggest(parts[1], _ALL_KINDS) or _expected(parts[1]) or f"The kinds are: {', '.join(_ALL_KINDS)}."
        if lacking := _KNOWN_BY.get(parts[1]):
            message = f"{path.name} is named like a contract, but has no {lacking}, so it is not read."
            advice = "Add that, or rename the file."
        problems.warning(codes.MISNAMED_FILE, locate(path), message, advice)


def _is_of_unknown_kind(path: Path, parts: list[str], bundles: dict[str, BundleFiles]) -> bool:
    """Other tools name files so too, so it takes a bundle's prefix, a telling kind or key, or contracts beside it."""
    prefix, kind, extension = parts
    if extension.lower() not in ("yaml", "yml"):
        return extension == "json" and bool(bundles and _expected(kind))
    keys = in_use().glance(path, _top_level_keys)
    if prefix in bundles or keys & _GOVERNING_KEYS:
        return True
    if keys & _KEYS_OF_OTHER_FILES and "target" not in keys:
        return False
    return bool(_expected(kind) or suggest(kind, _ALL_KINDS) or (bundles and keys != {"name"}))


def _expected(kind: str) -> str | None:
    last = re.split(r"[-_]", kind.lower())[-1]
    return _EXPECTED_KINDS.get(last) or _EXPECTED_KINDS.get(last.removesuffix("s"))


def _intended_name(name: str, bundles: dict[str, BundleFiles]) -> str | None:
    stem, _, extension = name.removesuffix(".txt").rpartition(".")
    if extension in _KINDS and stem in bundles:
        return f"{stem}.{extension}.yaml"
    prefix, _, kind = stem.rpartition(".")
    if extension not in _EXTENSIONS:
        fixed = near_miss(extension, ("yaml", "json"))
        return f"{stem}.{fixed}" if fixed and prefix and kind in _KINDS else None
    if prefix and (meant := kind if kind in _KINDS else near_miss(kind, _KINDS)):
        return f"{prefix}.{meant}.{extension}"
    if stem in COMPANIONS and bundles:
        return f"{next(iter(bundles))}.{name}"
    if (joined := _JOINED_BY_ANOTHER_MARK.fullmatch(stem)) and joined[1] in bundles:
        return f"{joined[1]}.{joined[2]}.{extension}"
    return None


def _reads_like_a_contract(path: Path) -> bool:
    """A glance at its top-level keys. A repository can hold thousands of other tools' files, so none is parsed."""
    if path.name.lower().removesuffix(".txt").rpartition(".")[2] not in ("yaml", "yml", *_KINDS):
        return False
    keys = set() if path.name in PROJECT_FILES else in_use().glance(path, _top_level_keys)
    kind = path.stem.rpartition(".")[2]
    if ("members" in keys and keys & {"read", "write"}) or (
        "target" in keys and kind not in STANDALONE and near_miss(kind, _OTHER_KINDS)
    ):
        return True
    return bool(
        keys & PROTECTION_KEYS or keys >= {"tables", "grants"} or ("target" in keys and keys & _BESIDE_A_TARGET)
    )


def _stem_of_near_miss(name: str) -> str:
    """The prefix that a wrongly joined or doubly suffixed name was meant to have."""
    stem = name.removesuffix(".txt").rpartition(".")[0]
    joined = _JOINED_BY_ANOTHER_MARK.fullmatch(stem)
    return joined[1] if joined else stem.rpartition(".")[0]
