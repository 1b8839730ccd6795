"""The files of a new governance repository. Its workflows are this project's own, less the sandbox's jobs."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path
from urllib.parse import unquote, urlsplit

from reconciler.git.repository import Repository
from reconciler.model.approval import ApprovalKind
from reconciler.model.findings import ReconcilerError
from reconciler.resources import STARTER, WORKFLOWS

# No organisation can register a name with an underscore, so a placeholder that is left in reaches no one.
SECURITY_TEAM = "@your_org/security"
REVIEWER = "your_reviewer"
ACTION = f"your_org/reconciler@{'0' * 40}"

_SANDBOX_JOB = re.compile(r"\n  # `reconciler init` leaves this job out\.\n(?:.+\n)+")
_IF_CONFIGURED = "      vars.DATABRICKS_HOST != '' &&\n"
_APPROVAL = f"{{via: comment, reviewers: [{REVIEWER}], quorum: 1, max_age_days: 14}}"
_ON_GITHUB = re.compile(r"(?:https|ssh)://(?:[^@/]+@)?github\.com/([\w.-]+/[\w.-]+?)(?:\.git)?/?")


@dataclass(frozen=True, slots=True)
class Choices:
    action: str
    approval: ApprovalKind
    reviewers: tuple[str, ...]
    security_team: str
    branch: str


def starter_files(choices: Choices) -> dict[str, str]:
    """By their path in the new repository."""
    files = {
        source.relative_to(STARTER).as_posix(): source.read_text(encoding="utf-8")
        for source in sorted(STARTER.rglob("*"))
        if source.is_file() and ".reconciler" not in source.relative_to(STARTER).parts
    }
    reviewers = ", ".join(json.dumps(name) for name in choices.reviewers or (REVIEWER,))
    approval = {
        ApprovalKind.COMMENT: f"{{via: comment, reviewers: [{reviewers}], quorum: 1, max_age_days: 14}}",
        ApprovalKind.ENVIRONMENT: "{via: environment, environment: governance-elevated}",
    }[choices.approval]
    files = {name: text.replace(_APPROVAL, approval) for name, text in files.items()}
    files[".gitignore"] = files.pop("gitignore")
    files[".github/CODEOWNERS"] = files.pop("CODEOWNERS").replace(SECURITY_TEAM, choices.security_team)
    return files | {f".github/workflows/{name}.yml": _workflow(name, choices) for name in ("plan", "apply", "drift")}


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


def _workflow(name: str, choices: Choices) -> str:
    text = _SANDBOX_JOB.sub("", (WORKFLOWS / f"{name}.yml").read_text(encoding="utf-8"))
    replacements = {
        _IF_CONFIGURED: "",  # a variable that goes missing must fail the run, not skip it
        ", sandbox]": "]",
        "needs.plan.result == 'skipped' && needs.sandbox.result || ": "",
        "- uses: ./\n": f"- uses: {choices.action}\n",
        "APPROVAL: comment # or environment;": f"APPROVAL: {choices.approval} # comment or environment;",
        "branches: [main]": f"branches: [{json.dumps(choices.branch)}]",
        "'refs/heads/main'": f"'refs/heads/{choices.branch}'",
    }
    for old, new in replacements.items():
        text = text.replace(old, new)
    return text
