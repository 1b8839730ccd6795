"""The arguments and exit codes that commands share."""

from enum import IntEnum, StrEnum
from pathlib import Path
from typing import Annotated

import typer

from reconciler.model.approval import ApprovalKind

TYPED_NAMES = "Or location:NAME, credential:NAME, connection:NAME or share:NAME, with globs, or metastore:."
DEFAULT_PATHS = ("contracts",)


class ExitCode(IntEnum):
    OK = 0
    FAILED = 1
    DIFFERENCES = 2
    REFUSED = 3


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


class ReportFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    MARKDOWN = "markdown"


class DocumentFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    MARKDOWN = "markdown"
    HTML = "html"
    SARIF = "sarif"


class TableFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    CSV = "csv"


Paths = Annotated[
    list[str] | None,
    typer.Argument(metavar="[PATH]...", help="A project, folder, bundle prefix or file. Default: contracts."),
]
Env = Annotated[str | None, typer.Option("--env", metavar="NAME", help="The environment. Default: the project's.")]
PlanEnv = Annotated[str | None, typer.Option("--env", metavar="NAME", help="The environment. Default: the plan's.")]
Output = Annotated[Format, typer.Option("--format", help="json prints exactly one document on stdout.")]
ReportOutput = Annotated[ReportFormat, typer.Option("--format", help="json prints exactly one document on stdout.")]
TableOutput = Annotated[TableFormat, typer.Option("--format", help="json and csv print only their data on stdout.")]
DocumentOutput = Annotated[
    DocumentFormat, typer.Option("--format", help="json, html and sarif print exactly one document on stdout.")
]
BaseRef = Annotated[
    str | None,
    typer.Option("--base", metavar="REF", help="The last commit applied, such as the tag reconciler/applied/ENV."),
]
RequireApproval = Annotated[
    ApprovalKind, typer.Option("--require-approval", help="Require this kind, whatever the environment file says.")
]
JournalFile = Annotated[
    Path | None,
    typer.Option("--journal", metavar="PATH", help="The journal's file or folder. Default: .reconciler/journal."),
]
DbtManifest = Annotated[
    Path | None,
    typer.Option("--dbt", metavar="MANIFEST", help="Report what dbt would undo, going by its manifest.json."),
]
ContractsPath = Annotated[str, typer.Option("--contracts", metavar="PATH", help="The project's folder.")]
SandboxFile = Annotated[
    Path | None,
    typer.Option("--sandbox", metavar="FILE", help="Use this local sandbox, whatever the environment says."),
]
# Offline commands take it too, so that one set of flags serves a whole script.
UnusedSandboxFile = Annotated[Path | None, typer.Option("--sandbox", hidden=True)]
