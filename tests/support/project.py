"""A folder of contracts, and the command line run on it."""

import io
import json
import sys
import textwrap
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import yaml

from reconciler.cli import main
from reconciler.model.guardrails import OF_THE_STATE, RULES
from reconciler.resources import satisfies

COMMAND = [sys.executable, "-m", "reconciler"]


@dataclass
class Run:
    code: int
    out: str
    err: str

    @property
    def json(self):
        document = json.loads(self.out)
        assert isinstance(document, list) or satisfies("report", document), self.out
        return document

    @property
    def changes(self):
        """Each as (action, kind, column or key or both, before, after)."""
        return [
            (c["action"], c["kind"], ".".join(filter(None, (c["column"], c["key"]))), c["before"], c["after"])
            for c in self.json["changes"]
        ]

    @property
    def statuses(self):
        return {(c["kind"], c["column"] or c["key"]): c["status"] for c in self.json["changes"]}

    @property
    def codes(self):
        """Of the warnings and errors, less those of the guardrails that judge a state."""
        return [code for code in self._codes() if code not in OF_THE_STATE]

    @property
    def rules(self):
        return sorted(code for code in self._codes() if code in RULES)

    def _codes(self):
        return [finding["code"] for finding in self.json["findings"] if finding["level"] != "note"]

    def findings(self, code):
        return [finding for finding in self.json["findings"] if finding["code"] == code]

    def finding(self, code):
        found = self.findings(code)
        assert len(found) == 1, self.out
        return found[0]


class Project:
    def __init__(self, folder, schema="main.s"):
        self.folder = Path(folder)
        self.schema = schema

    def write(self, name, content):
        """Under contracts/. Text is dedented; anything else is dumped as YAML."""
        path = self.folder / "contracts" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if not isinstance(content, str | bytes):
            content = yaml.safe_dump(content, sort_keys=False)
        elif isinstance(content, str):
            content = textwrap.dedent(content).lstrip("\n")
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def contract(self, table="t", *, annotations=None, access=None):
        catalog, schema = self.schema.split(".")
        self.write(f"{table}.ingestion.yaml", {"target": {"catalog": catalog, "schema": schema, "table": table}})
        for kind, content in (("annotations", annotations), ("access", access)):
            (self.folder / "contracts" / f"{table}.{kind}.yaml").unlink(missing_ok=True)
            if content is not None:
                self.write(f"{table}.{kind}.yaml", content)

    def declare(self, kind, name=None, **content):
        """The project's catalog or schema, or a volume or function in it."""
        target = dict(zip(("catalog", "schema"), self.schema.split("."), strict=True)) | ({kind: name} if name else {})
        if kind == "catalog":
            del target["schema"]
        self.write(f"{target[kind]}.{kind}.yaml", {"target": target} | content)

    def function(self, name, body, *parameters, returns="string", **content):
        typed = [{"name": each, "type": "string"} for each in parameters or ("v",)]
        self.declare("function", name, **{"parameters": typed, "returns": returns, "body": body} | content)

    def environment(self, **settings):
        self.write("project.yaml", {"default_environment": "test", "environments": {"test": "test.environment.yaml"}})
        self.write("test.environment.yaml", {"parameters": {"reconciler": settings}})

    def govern(self, **governance):
        project = {"default_environment": "test", "environments": {"test": "test.environment.yaml"}}
        self.write("project.yaml", project | {"governance": governance})

    def run(self, *arguments):
        out, err = io.StringIO(), io.StringIO()
        with redirect_stdout(out), redirect_stderr(err):
            code = main([str(argument) for argument in arguments])
        run = Run(code, out.getvalue(), err.getvalue())
        assert "[internal]" not in run.err, run.err
        assert '"code": "internal"' not in run.out, run.out
        return run

    def json(self, *arguments):
        return self.run(*arguments, "--format", "json")

    def plan(self, *arguments):
        return self.json("plan", "--out", "plan.json", *arguments)

    @property
    def saved(self):
        return json.loads((self.folder / "plan.json").read_text())

    def apply(self, *arguments):
        """The saved plan, with its own digest as the approval."""
        return self.json("apply", "plan.json", "--approve", self.saved["digest"], *arguments)

    def converge(self, *arguments, path="contracts"):
        """Plans and applies, and checks that a second plan is empty. Returns the first plan."""
        planned = self.plan(path, *arguments)
        assert planned.code == 0, planned.out
        applied = self.apply(*arguments)
        assert applied.code == 0, applied.out
        again = self.json("plan", path, "--detailed-exitcode", *arguments)
        assert again.code == 0, again.out
        return planned
