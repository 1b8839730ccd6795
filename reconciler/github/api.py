"""Calls GitHub's API for one repository, one request at a time."""

import os
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import requests
import structlog

from reconciler import __version__
from reconciler.github.job import Job
from reconciler.model import codes
from reconciler.model.findings import ReconcilerError, error

Json = dict[str, Any]
T = TypeVar("T")

# Up to so many commits or pull requests get a REST call each. More would spend the hour's 1,000 calls.
FEW = 10
# GitHub ends a query after ten seconds.
_FIELDS_PER_QUERY = 50

_TIMEOUT_SECONDS = 30
_PAUSES = (1.0, 4.0)
_PAUSE_WHEN_LIMITED = 60
_LONGEST_WAIT = 300
_ADVICE = {
    401: "Pass the job's token as GITHUB_TOKEN.",
    403: "Check the job's `permissions`.",
    404: "Check the job's `permissions`.",
    410: "Switch issues on for the repository.",
}

log = structlog.get_logger()


class GitHubError(ReconcilerError):
    def __init__(
        self, message: str, advice: str | None = None, *, in_doubt: bool = False, is_denied: bool = False
    ) -> None:
        super().__init__(error(codes.GITHUB, message, advice))
        self.in_doubt = in_doubt  # a write may have happened all the same
        self.is_denied = is_denied  # the job lacks the permission


class GitHub:
    def __init__(self, job: Job | None) -> None:
        api, self._token = os.environ.get("GITHUB_API_URL", ""), os.environ.get("GITHUB_TOKEN", "").strip()
        if job is None or not api or not re.fullmatch(r"[!-~]+", self._token):
            advice = "Run it in a GitHub Actions job, with GITHUB_TOKEN: ${{ github.token }} in the step's env."
            raise GitHubError("GitHub's API is needed, and there is no job or no token to call it with.", advice)
        self.job = job
        self._api = api.rstrip("/")
        self._graphql = self._api.removesuffix("/v3") + "/graphql"  # Enterprise Server has /api/v3 and /api/graphql
        self._session = requests.Session()
        self._session.auth = self._sign  # which also keeps ~/.netrc out of it

    def items(self, path: str, query: Mapping[str, str] | None = None) -> Iterator[Json]:
        url, parameters, seen = self._url(path), {"per_page": "100", **(query or {})}, set()
        while True:
            response = self._call("GET", url, params=parameters)
            page = _parsed(response)
            if not isinstance(page, list) or not all(isinstance(item, dict) for item in page):
                raise GitHubError(f"GitHub's answer for {path} is not a list.")
            yield from page
            seen.add(url)
            if "next" not in response.links:
                return
            url, parameters = response.links["next"]["url"], {}
            if not url.startswith(f"{self._api}/") or url in seen:  # the token goes nowhere else
                raise GitHubError(f"The next page of {path} is on another host, or was read already.")

    def call(self, method: str, path: str, body: Json | None = None) -> Json:
        answer = _parsed(self._call(method, self._url(path), json=body))
        if not isinstance(answer, dict):
            raise GitHubError(f"GitHub's answer for {path} is not an object.")
        return answer

    def look_up(self, fields: Sequence[str], fragment: str, read: Callable[[Json], T]) -> Iterator[T]:
        """Many GraphQL fields of the repository in few requests. `fragment` is what to select: `on TYPE { ... }`."""
        owner, _, name = self.job.repository.partition("/")
        for start in range(0, len(fields), _FIELDS_PER_QUERY):
            batch = {f"n{index}": field for index, field in enumerate(fields[start : start + _FIELDS_PER_QUERY])}
            selected = " ".join(f"{alias}: {field} {{ ...part }}" for alias, field in batch.items())
            query = (
                f"query($owner: String!, $name: String!) {{ repository(owner: $owner, name: $name) {{ {selected} }} }} "
                f"fragment part {fragment}"
            )
            response = self._call(
                "POST", self._graphql, json={"query": query, "variables": {"owner": owner, "name": name}}
            )
            try:
                answer = response.json()
                if answer.get("errors"):  # they come with a 200, beside a part of the data
                    said = str(answer["errors"][0].get("message")).replace(self._token, "***")[:300].rstrip(".")
                    advice = "Check the job's `permissions`. If a rate limit is spent, run it again later."
                    raise GitHubError(f"GitHub answered a query with: {said}.", advice)
                found = [read(answer["data"]["repository"][alias]) for alias in batch]
            except (LookupError, TypeError, ValueError, AttributeError):
                raise GitHubError("GitHub's answer to a query lacks a part of what was asked.") from None
            yield from found

    def _url(self, path: str) -> str:
        return f"{self._api}/repos/{self.job.repository}/{path}"

    def _sign(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {self._token}"
        request.headers["Accept"] = "application/vnd.github+json"
        request.headers["User-Agent"] = f"governance-reconciler/{__version__}"
        return request

    def _call(self, method: str, url: str, **arguments: Any) -> requests.Response:
        """A POST that writes is sent again only when it is known not to have been carried out."""
        repeatable = method != "POST" or url == self._graphql
        what = f"{method} {url.removeprefix(self._api).partition('?')[0]}"
        log.debug("github request", request=what)
        pauses = list(_PAUSES)
        while True:
            try:
                response = self._session.request(
                    method, url, timeout=_TIMEOUT_SECONDS, allow_redirects=False, **arguments
                )
            except requests.RequestException as problem:
                limited, failure = None, GitHubError(f"{what} got no answer ({type(problem).__name__}).", in_doubt=True)
            else:
                if 200 <= response.status_code < 300:
                    return response
                limited, failure = _seconds_limited(response), self._failure(what, response)
            may_repeat = (failure.in_doubt and repeatable) if limited is None else limited <= _LONGEST_WAIT
            if not may_repeat or not pauses:
                raise failure
            time.sleep(max(pauses.pop(0), limited or 0))

    def _failure(self, what: str, response: requests.Response) -> GitHubError:
        answer = _parsed(response)
        said = str(answer.get("message", "") if isinstance(answer, dict) else "").replace(self._token, "***")
        message = f"GitHub answered {what} with {response.status_code} {said[:300]}".rstrip(". ") + "."
        status, is_limited = response.status_code, _seconds_limited(response) is not None
        advice = "Run it again later." if is_limited else _ADVICE.get(status)
        return GitHubError(message, advice, in_doubt=status >= 500, is_denied=status == 403 and not is_limited)


def login(user: object) -> str:
    """Empty for a deleted account. GraphQL leaves the suffix off a bot's."""
    if not isinstance(user, dict) or not user.get("login"):
        return ""
    return f"{user['login']}[bot]" if user.get("__typename") == "Bot" else str(user["login"])


def _parsed(response: requests.Response) -> object:
    try:
        return response.json()
    except ValueError:
        return None


def _seconds_limited(response: requests.Response) -> float | None:
    if response.status_code not in (403, 429):
        return None
    after, reset = response.headers.get("retry-after", ""), response.headers.get("x-ratelimit-reset", "")
    if after.isdecimal():
        return int(after)
    if response.headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
        return int(reset) - time.time()
    return _PAUSE_WHEN_LIMITED if response.status_code == 429 or "rate limit" in response.text.lower() else None
