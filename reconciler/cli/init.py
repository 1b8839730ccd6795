"""`reconciler init`."""

import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from reconciler.cli.options import ExitCode
from reconciler.github import starter, workflows
from reconciler.github.choices import BRANCH, ENVIRONMENT, Choices, suffix
from reconciler.model import codes
from reconciler.model.approval import ApprovalKind
from reconciler.model.findings import ReconcilerError, error
from reconciler.model.ready_masks import READY_MASKS
from reconciler.reports import terminal

# GitHub reads only the first that it finds, so a new one would switch an old one off.
_CODEOWNERS = (".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS")
_FORMS = {
    "--action": "Write OWNER/REPO@REF.",
    "--reviewer": "Give one GitHub login, and repeat the option for each further one.",
    "--security-team": "Write @ORG/TEAM or @LOGIN.",
    "--branch": "Give a name such as main or release/prod.",
    "--mask": f"Use one of: {', '.join(READY_MASKS)}.",
    "--env": "Give a name such as dev or prod-eu, in lower case and of at most 40 characters.",
}
_TAKEN = {"local": "The starter's sandbox has that name."} | dict.fromkeys(
    ("true", "false", "yes", "no", "on", "off", "null"), "YAML does not read it as a name."
)
_MASK_FILE = """\
target: {{schema: security, function: mask_{0}}}  # in the project's default catalog
mask: "{0}"
except: []  # the groups that see the value
"""


class Gate(StrEnum):
    COMMENT = "comment"
    ENVIRONMENT = "environment"


def init(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="The top of the repository.")] = Path(),
    approval: Annotated[
        Gate, typer.Option(help="How reviewers approve. environment needs a public repository or Enterprise.")
    ] = Gate.COMMENT,
    reviewers: Annotated[
        list[str] | None, typer.Option("--reviewer", metavar="LOGIN", help="May approve by comment. Repeatable.")
    ] = None,
    security_team: Annotated[
        str, typer.Option(metavar="@ORG/TEAM", help="Owns the contracts and workflows in CODEOWNERS.")
    ] = starter.SECURITY_TEAM,
    branch: Annotated[
        str | None, typer.Option(metavar="NAME", help=f"The branch that is applied. Default: {BRANCH}.")
    ] = None,
    environments: Annotated[
        list[str] | None,
        typer.Option(
            "--env", metavar="NAME", help=f"An environment. Repeatable, in the order to apply. Default: {ENVIRONMENT}."
        ),
    ] = None,
    repair: Annotated[bool, typer.Option("--repair", help="Also write the workflow that runs repair.")] = False,
    masks: Annotated[
        list[str] | None,
        typer.Option("--mask", metavar="NAME", help=f"Also write a ready mask: {', '.join(READY_MASKS)}. Repeatable."),
    ] = None,
    action: Annotated[
        str | None,
        typer.Option(
            metavar="OWNER/REPO@REF", help="The action that installs reconciler. Default: the installed commit."
        ),
    ] = None,
) -> ExitCode:
    """Write a starter project, workflows and CODEOWNERS. Overwrites nothing."""
    # A workflow that is added later must fit those that are there.
    applied, applied_branch = workflows.applied_in(folder)
    choices = Choices(
        _checked("--action", action or starter.installed_action() or starter.ACTION, r"[\w.-]+/[\w./-]+@[\w./-]+"),
        ApprovalKind(approval),
        tuple(_checked("--reviewer", name.removeprefix("@"), r"[\w-]+") for name in reviewers or ()),
        _checked("--security-team", security_team, r"@[\w-]+(/[\w.-]+)?"),
        _checked("--branch", (applied_branch or BRANCH) if branch is None else branch, r"\w[\w./-]*"),
        _environments(environments, applied) if environments else applied or (ENVIRONMENT,),
        repair,
    )
    files = starter.starter_files(choices)
    kept = {name: found for name in files if (found := _in_the_way(folder, name))}
    # These are asked for by name, so they also go into a project that is there.
    for mask in masks or ():
        name = f"contracts/mask_{_checked('--mask', mask, '|'.join(READY_MASKS))}.function.yaml"
        files[name] = _MASK_FILE.format(mask)
        kept |= {name: name} if os.path.lexists(folder / name) else {}
    new = {name: text for name, text in files.items() if name not in kept}
    _write_all(folder, new)
    terminal.show(_lines(folder, choices, files, kept, new), sys.stdout)
    return ExitCode.OK


def _checked(option: str, value: str, pattern: str) -> str:
    if not re.fullmatch(pattern, value, re.ASCII):
        raise ReconcilerError(error(codes.USAGE, f"{option} cannot be {value!r}.", _FORMS[option]))
    return value


def _environments(names: Sequence[str], applied: Sequence[str]) -> tuple[str, ...]:
    seen: dict[str, str] = {}
    for name in names:
        if _checked("--env", name, r"[a-z][a-z0-9_-]{0,39}") in _TAKEN:
            raise ReconcilerError(error(codes.USAGE, f"--env cannot be {name!r}.", _TAKEN[name]))
        if other := seen.get(suffix(name)):
            clash = "is given twice" if other == name else f"would share its variables with {other!r}"
            raise ReconcilerError(error(codes.USAGE, f"--env {name!r} {clash}.", "Give each a name of its own."))
        seen[suffix(name)] = name
    if applied and list(names) != list(applied):
        message = f"{workflows.APPLY} applies to {', then '.join(applied)}, and init overwrites nothing."
        advice = "Leave out --env, or see 'Changing the environments' in the reconciler's docs/environments.md."
        raise ReconcilerError(error(codes.USAGE, message, advice))
    return tuple(names)


def _in_the_way(folder: Path, name: str) -> str | None:
    contracts = folder / "contracts"
    if name.startswith("contracts/") and contracts.is_dir() and any(contracts.iterdir()):
        return "contracts/"  # an example or a project file would change what is there
    rivals = _CODEOWNERS if name in _CODEOWNERS else (name,)
    return next((rival for rival in rivals if os.path.lexists(folder / rival)), None)


def _write_all(folder: Path, files: Mapping[str, str]) -> None:
    written: list[Path] = []
    try:
        for name, text in files.items():
            path = folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("x", encoding="utf-8") as file:
                written.append(path)
                file.write(text)
    except OSError:
        for path in written:
            with suppress(OSError):
                path.unlink()
        raise


def _lines(
    folder: Path, choices: Choices, files: Mapping[str, str], kept: Mapping[str, str], new: Mapping[str, str]
) -> Iterator[terminal.Line]:
    for name in new:
        yield [("wrote ", "green"), name]
    for found, name in {found: name for name, found in kept.items()}.items():
        yield [("kept  ", "yellow"), found]
        if name in (".gitignore", *_CODEOWNERS):
            there = _lines_in(folder / found)
            rules = (line for line in files[name].splitlines() if not line.startswith("#") and line not in there)
            yield from ([f"        It needs: {rule}"] for rule in rules)
    yield []
    placeholders = {
        starter.ACTION: "the reconciler's own GitHub repository and commit",
        starter.SECURITY_TEAM: "the team that reviews access",
        starter.REVIEWER: "the logins of those who may approve",
    }
    for placeholder, meaning in placeholders.items():
        if places := [name for name, text in new.items() if placeholder in text]:
            yield [f"Replace {placeholder} with {meaning}, in {', '.join(places)}."]
    if choices.has_several and workflows.APPLY in new:
        yield ["Each environment needs its own identities, variables and `catalogs`: see docs/environments.md."]
    if any(name.startswith(f"{workflows.FOLDER}/repair") for name in new):
        yield ["Repair needs a GitHub environment, a federation policy and a variable: see docs/setup.md."]
    if any(name.startswith(f"{workflows.FOLDER}/") for name in new):
        yield ["If the action's repository is private, share it there: Settings > Actions > General > Access."]
        yield ["A private repository on GitHub's Free plan cannot guard the writers' tokens, so apply stops there."]
    yield ["Try `reconciler plan`. In the reconciler's repository, docs/setup.md leads to the first approved apply."]


def _lines_in(path: Path) -> list[str]:
    with suppress(OSError):
        return path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    return []
