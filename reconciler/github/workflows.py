"""The workflows that `init` writes: this project's own, less the sandbox's jobs, once for each environment."""

import json
import re
from contextlib import suppress
from pathlib import Path

from reconciler.github.choices import BRANCH, ENVIRONMENT, Choices, with_own_names
from reconciler.resources import STARTER, WORKFLOWS

FOLDER = ".github/workflows"
APPLY = f"{FOLDER}/apply.yml"
TEMPLATES = STARTER / "workflows"

_SANDBOX_JOB = re.compile(r"\n  # `reconciler init` leaves this job out\.\n(?:.+\n)+")
_IF_CONFIGURED = "      vars.DATABRICKS_HOST != '' &&\n"
_RULES_CHECK = re.compile(r"^      # An OIDC subject .*\n      - .*\n(?:        .*\n)+", re.MULTILINE)
_PLACE_OF_RULES_CHECK = "      # `reconciler init` puts apply.yml's check of the branch rules here.\n"
# With several environments, one workflow of each of these names has the triggers and the queues, and calls theirs.
_CALLED_WITH = {"plan": "", "apply": "    inputs:\n      restore:\n        type: string\n"}


def workflow_files(choices: Choices) -> dict[str, str]:
    """By their path in the new repository."""
    sources = {name: _without_sandbox(name) for name in ("plan", "apply", "drift")}
    if choices.repair:
        sources["repair"] = _repair(sources["apply"])
    files = {}
    for name, source in sources.items():
        if choices.has_several and name in _CALLED_WITH:
            files[name] = _caller(name, choices)
        for environment in choices.environments:
            text = source.replace(f"  ENVIRONMENT: {ENVIRONMENT}\n", f"  ENVIRONMENT: {environment}\n")
            if choices.has_several:
                files[f"{name}-{environment}"] = _one_of_several(name, text, environment)
            else:
                files[name] = text
    return {f"{FOLDER}/{name}.yml": _as_chosen(text, choices) for name, text in files.items()}


def applied_in(repository: Path) -> tuple[tuple[str, ...], str | None]:
    """The environments and the branch of an apply workflow that `init` wrote, as far as they can still be read."""
    text = ""
    with suppress(OSError):
        text = (repository / APPLY).read_text(encoding="utf-8", errors="replace")
    if not text.startswith("name: Governance apply"):
        return (), None
    called = re.findall(rf"^ +uses: \./{FOLDER}/apply-([\w-]+)\.yml", text, re.MULTILINE)
    environments = called or re.findall(r"^  ENVIRONMENT: ([\w-]+)", text, re.MULTILINE)
    branch = re.search(r'^    branches: \["([\w./-]+)"\]', text, re.MULTILINE)
    return tuple(environments), branch[1] if branch else None


def _without_sandbox(name: str) -> str:
    text = _SANDBOX_JOB.sub("", (WORKFLOWS / f"{name}.yml").read_text(encoding="utf-8"))
    return _replaced(
        text,
        {
            _IF_CONFIGURED: "",  # a variable that goes missing must fail the run, not skip it
            ", sandbox]": "]",
            "needs.plan.result == 'skipped' && needs.sandbox.result || ": "",
        },
    )


def _repair(apply: str) -> str:
    """It checks only its own environment: a fault in another's rules is no reason to leave a table open."""
    (check,) = _RULES_CHECK.findall(apply)
    check = re.sub(r"PLANNER: .*", "GUARDED: governance-repair", check)
    check = re.sub(r"for name in .*;", "for name in $GUARDED;", check)
    return (TEMPLATES / "repair.yml").read_text(encoding="utf-8").replace(_PLACE_OF_RULES_CHECK, check)


def _caller(name: str, choices: Choices) -> str:
    import jinja2  # few runs need it

    template = jinja2.Template(
        (TEMPLATES / f"{name}.yml.jinja").read_text(encoding="utf-8"),
        variable_start_string="<<",
        variable_end_string=">>",
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    return str(template.render(environments=choices.environments))


def _one_of_several(name: str, text: str, environment: str) -> str:
    title, _, rest = with_own_names(text, environment).partition("\n")
    if name in _CALLED_WITH:
        start = f"\n# {name}.yml calls this.\non:\n  workflow_call:\n{_CALLED_WITH[name]}\npermissions: {{}}\n"
        rest = start + rest[rest.index("\nenv:\n") :]
    return _replaced(
        f"{title} ({environment})\n{rest}",
        {
            "${{ github.run_attempt }}": environment + "-${{ github.run_attempt }}",  # in the artifacts' names
            "# The check to require.": "# plan.yml's gate relies on this job.",
            "name: Governance gate": "name: Gate",
        },
    )


def _as_chosen(text: str, choices: Choices) -> str:
    return _replaced(
        text,
        {
            "- uses: ./\n": f"- uses: {choices.action}\n",
            "APPROVAL: comment # or environment;": f"APPROVAL: {choices.approval} # comment or environment;",
            f"branches: [{BRANCH}]": f"branches: [{json.dumps(choices.branch)}]",
            f"'refs/heads/{BRANCH}'": f"'refs/heads/{choices.branch}'",
        },
    )


def _replaced(text: str, replacements: dict[str, str]) -> str:
    for old, new in replacements.items():
        text = text.replace(old, new)
    return text
