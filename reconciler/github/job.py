"""The GitHub Actions job that this process runs in, as its variables describe it."""

import os
import re
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, slots=True)
class Job:
    repository: str
    run_id: str
    attempt: str
    ref: str
    actor: str | None
    server: str

    @classmethod
    def current(cls) -> "Job | None":
        get = os.environ.get
        if get("GITHUB_ACTIONS") != "true" or not get("GITHUB_REPOSITORY"):
            return None
        return cls(
            get("GITHUB_REPOSITORY", ""),
            get("GITHUB_RUN_ID", ""),
            get("GITHUB_RUN_ATTEMPT", ""),
            get("GITHUB_REF", ""),
            get("GITHUB_TRIGGERING_ACTOR") or get("GITHUB_ACTOR"),
            get("GITHUB_SERVER_URL", ""),
        )

    @property
    def url(self) -> str | None:
        return f"{self.server}/{self.repository}/actions/runs/{self.run_id}" if self.server and self.run_id else None

    @property
    def has_token(self) -> bool:
        return bool(os.environ.get("GITHUB_TOKEN"))

    @property
    def branch(self) -> str | None:
        return self.ref.removeprefix("refs/heads/") if self.ref.startswith("refs/heads/") else None

    @property
    def pull_request(self) -> int | None:
        match = re.fullmatch(r"refs/pull/(\d+)/merge", self.ref)
        return int(match[1]) if match else None


def append_to(variable: str, text: str) -> None:
    """To the file that the runner names in that variable, if it names one."""
    if path := os.environ.get(variable):
        with Path(path).open("a", encoding="utf-8") as file:
            file.write(text)
