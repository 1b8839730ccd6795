"""A local stand-in for a Databricks workspace: a DuckDB file behind a loopback HTTP server."""

from reconciler.sandbox.errors import SandboxError
from reconciler.sandbox.metastore import ADMIN
from reconciler.sandbox.quirks import Quirk, parse_quirks
from reconciler.sandbox.rest.faults import Fault, FaultKind
from reconciler.sandbox.rest.limits import Limits
from reconciler.sandbox.rest.server import Server
from reconciler.sandbox.result import Result
from reconciler.sandbox.sandbox import Sandbox

__all__ = [
    "ADMIN",
    "Fault",
    "FaultKind",
    "Limits",
    "Quirk",
    "Result",
    "Sandbox",
    "SandboxError",
    "Server",
    "parse_quirks",
]
