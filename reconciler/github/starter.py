"""The files of a new governance repository."""

import json
import re
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path
from urllib.parse import unquote, urlsplit

from reconciler.git.repository import Repository
from reconciler.github.choices import ENVIRONMENT, Choices, suffix, with_own_names
from reconciler.github.workflows import TEMPLATES, workflow_files
from reconciler.model.approval import ApprovalKind
from reconciler.model.findings import ReconcilerError
from reconciler.resources import STARTER

# No organisation can register a name with an underscore, so a placeholder that is left in reaches no one.
SECURITY_TEAM = "@your_org/security"
REVIEWER = "your_reviewer"
ACTION = f"your_org/reconciler@{'0' * 40}"

_PROJECT = "contracts/project.yaml"
_LISTED = "  {0}: environments/{0}.environment.yaml\n"
_RENAMES = """\
    # What each catalog in the contracts is called here. Environments that share a metastore must not share a catalog.
    catalogs: {{main: main{}}}
"""
_APPROVAL = f"{{via: comment, reviewers: [{REVIEWER}], quorum: 1, max_age_days: 14}}"
_ON_GITHUB = re.compile(r"(?:https|ssh)://(?:[^@/]+@)?github\.com/([\w.-]+/[\w.-]+?)(?:\.git)?/?")


def starter_files(choices: Choices) -> dict[str, str]:
    """By their path in the new repository."""
    files: dict[str, str] = {}
    for source in sorted(STARTER.rglob("*")):
        path = source.relative_to(STARTER)
        if source.is_file() and source.parent != TEMPLATES and ".reconciler" not in path.parts:
            text = source.read_text(encoding="utf-8")
            if path.as_posix() == _environment_file(ENVIRONMENT):
                files |= {_environment_file(name): _environment(text, name, choices) for name in choices.environments}
            else:
                files[path.as_posix()] = text
    listed = "".join(map(_LISTED.format, choices.environments))
    files[_PROJECT] = files[_PROJECT].replace(_LISTED.format(ENVIRONMENT), listed)
    files[".gitignore"] = files.pop("gitignore")
    files[".github/CODEOWNERS"] = files.pop("CODEOWNERS").replace(SECURITY_TEAM, choices.security_team)
    return files | workflow_files(choices)


def installed_action() -> str | None:
    """The GitHub repository and commit that this copy was installed from, if pip recorded them."""
    with suppress(PackageNotFoundError, ReconcilerError, ValueError, KeyError):
        origin = json.loads(distribution("governance-reconciler").read_text("direct_url.json") or "{}")
        url, commit = origin["url"], origin.get("vcs_info", {}).get("commit_id")
        if "dir_info" in origin:
            clone = Repository(Path(unquote(urlsplit(url).path)))
            url, commit = clone.run("remote", "get-url", "origin").decode().strip(), clone.commit("HEAD")
        if commit and (match := _ON_GITHUB.fullmatch(url.replace("git@github.com:", "ssh://github.com/"))):
            return f"{match[1]}@{commit}"
    return None


def _environment_file(name: str) -> str:
    return f"contracts/environments/{name}.environment.yaml"


def _environment(template: str, name: str, choices: Choices) -> str:
    text = template.replace(f"name: {ENVIRONMENT}\n", f"name: {name}\n")
    if choices.approval is ApprovalKind.ENVIRONMENT:
        text = text.replace(_APPROVAL, "{via: environment, environment: governance-elevated}")
    if choices.has_several:
        text = with_own_names(text, name).replace("{catalog: ops,", f"{{catalog: ops{suffix(name)},")
        text = text.replace("    identities:\n", f"{_RENAMES.format(suffix(name))}    identities:\n")
    return text.replace(f"[{REVIEWER}]", json.dumps(choices.reviewers or [REVIEWER]))
