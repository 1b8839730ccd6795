"""A stand-in for the parts of GitHub's API that the reconciler calls, written from GitHub's documentation."""

import re
import secrets
from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode

from tests.support.loopback import Loopback

REPOSITORY = "example/governance"
BOT = "github-actions[bot]"
EVERYTHING = dict.fromkeys(("actions", "contents", "issues", "pull-requests"), "write")

_PAGE = 2  # so that every listing has pages
_MAX_BODY = 65_536
_CALLS_AN_HOUR = 1000


def _user(login):
    return login and {"login": login, "type": "Bot" if login.endswith("[bot]") else "User"}


def _actor(user):
    """GraphQL leaves the suffix off a bot's login."""
    return user and {"__typename": user["type"], "login": user["login"].removesuffix("[bot]")}


def _connection(nodes, first):
    return {"nodes": nodes[: int(first)], "pageInfo": {"hasNextPage": len(nodes) > int(first)}}


def _time(seconds_from_now=0):
    return f"{datetime.now(UTC) + timedelta(seconds=seconds_from_now):%Y-%m-%dT%H:%M:%SZ}"


class GitHub(Loopback):
    def __init__(self, tip):
        """`tip()` gives the commit that main is at."""
        super().__init__()
        self.tip = tip
        self.tokens = {}  # to their permissions
        self.pulls, self.issues, self.comments, self.reviews, self.pushers = {}, {}, [], {}, {}
        self.branch_rules = {}  # by environment: the patterns that may deploy to it. Without an entry, any branch may.
        self.protects_main = True
        self.faults = []  # (method, part of the path or query, function of the call and the true answer), used once

    def token(self, permissions=EVERYTHING):
        token = f"ghs_{secrets.token_hex(18)}"
        self.tokens[token] = permissions
        return token

    def variables(self, token, run_id=1, ref="refs/heads/main"):
        return {
            "GITHUB_ACTIONS": "true",
            "GITHUB_API_URL": self.host,
            "GITHUB_SERVER_URL": "https://github.example",
            "GITHUB_REPOSITORY": REPOSITORY,
            "GITHUB_REF": ref,
            "GITHUB_REF_PROTECTED": str(self.protects_main and ref == "refs/heads/main").lower(),
            "GITHUB_RUN_ID": str(run_id),
            "GITHUB_RUN_ATTEMPT": "1",
            "GITHUB_ACTOR": "merger",
        } | ({"GITHUB_TOKEN": token} if token else {})

    def open_pull(self, author, into="main"):
        number = len(self.pulls) + len(self.issues) + 1
        base = {"ref": into, "repo": {"full_name": REPOSITORY}}
        self.pulls[number] = {"number": number, "user": _user(author), "base": base, "merged_at": None, "commits": []}
        return number

    def merged(self, number, *commits):
        self.pulls[number] |= {"merged_at": _time(), "commits": commits}
        return number

    def say(self, number, login, body, edited=False, seconds_from_now=0):
        times = {"created_at": _time(seconds_from_now), "updated_at": _time(seconds_from_now + 5 * edited)}
        self.comments.append({"id": len(self.comments) + 1, "on": number, "user": _user(login), "body": body, **times})
        return self.comments[-1]

    def review(self, run_id, login, environment, state="approved"):
        review = {"state": state, "user": _user(login), "comment": "", "environments": [{"name": environment}]}
        self.reviews.setdefault(run_id, []).append(review)

    def said_by_bot(self, number):
        return [each["body"] for each in self.comments if each["on"] == number and each["user"]["login"] == BOT]

    @property
    def writes(self):
        rest = [call for call in self.calls if call.path != "/graphql"]
        return [(call.method, call.path.split("/", 4)[4]) for call in rest if call.method != "GET"]

    def answer(self, call):
        for fault in self.faults:
            if call.method == fault[0] and fault[1] in call.path + (call.json or {}).get("query", ""):
                self.faults.remove(fault)
                return fault[2](call, self._answer)
        return self._answer(call)

    def _answer(self, call):
        if call.token not in self.tokens:
            return 401, {"message": "Bad credentials"}
        if len(self.calls) > _CALLS_AN_HOUR:
            spent = {"x-ratelimit-remaining": 0, "x-ratelimit-reset": int(datetime.now(UTC).timestamp()) + 3600}
            return 403, {"message": "API rate limit exceeded for installation"}, spent
        if call.path == "/graphql":
            return 200, self._graphql(call)
        if len((call.json or {}).get("body", "")) > _MAX_BODY:
            return 422, {"message": "Body is too long (maximum is 65536 characters)"}
        for pattern, scope, handle in self._routes():
            if match := re.fullmatch(pattern.replace(" ", f" /repos/{REPOSITORY}/"), f"{call.method} {call.path}"):
                level = self.tokens[call.token].get(scope or self._scope_of_comment(call, int(match[1])))
                if level != "write" and (level != "read" or call.method != "GET"):
                    return 403, {"message": "Resource not accessible by integration"}
                body = handle(call, *(int(part) if part.isdecimal() else part for part in match.groups()))
                if body is None:
                    break
                return self._page(call, body) if isinstance(body, list) else (200 + (call.method == "POST"), body)
        return 404, {"message": "Not Found"}

    def _routes(self):
        return [
            ("GET git/ref/heads/main", "contents", lambda _: {"object": {"sha": self.tip()}}),
            (r"GET commits/(\w+)", "contents", lambda _, sha: {"author": _user(self.pushers.get(sha))}),
            (r"GET commits/(\w+)/pulls", "pull-requests", self._pulls_of),
            (r"GET actions/runs/(\d+)/approvals", "actions", lambda _, run: self.reviews.get(run, [])),
            (r"GET environments/(governance-[\w-]+)", "actions", self._environment),
            (r"GET environments/(governance-[\w-]+)/deployment-branch-policies", "actions", self._branch_policies),
            (r"GET issues/(\d+)/comments", None, lambda _, n: [each for each in self.comments if each["on"] == n]),
            (r"POST issues/(\d+)/comments", None, lambda call, n: self.say(n, BOT, call.json["body"])),
            (r"PATCH issues/comments/(\d+)", None, self._edit_comment),
            ("GET issues", "issues", self._list_issues),
            ("POST issues", "issues", lambda call: self.open_issue(BOT, call.json["title"], call.json["body"])),
            (r"PATCH issues/(\d+)", "issues", self._edit_issue),
        ]

    def _environment(self, _, name):
        by_name = {"protected_branches": False, "custom_branch_policies": True}
        return {"name": name, "deployment_branch_policy": by_name if name in self.branch_rules else None}

    def _branch_policies(self, _, name):
        if name not in self.branch_rules:
            return None
        policies = [{"name": pattern, "type": "branch"} for pattern in self.branch_rules[name]]
        return {"total_count": len(policies), "branch_policies": policies}

    def _graphql(self, call):
        """Knows a commit and a pull request under an alias, and gives all their fields. Errors come with a 200."""
        query, variables = call.json["query"], call.json["variables"]
        assert "{owner}/{name}".format(**variables) == REPOSITORY
        if not {"contents", "pull-requests"} <= self.tokens[call.token].keys():
            return {
                "data": None,
                "errors": [{"type": "FORBIDDEN", "message": "Resource not accessible by integration"}],
            }
        first = re.search(r"first: (\d+)", query)[1]
        commits = re.findall(r'(\w+): object\(oid: "(\w+)"\)', query)
        pulls = re.findall(r"(\w+): pullRequest\(number: (\d+)\)", query)
        found = {alias: self._commit_node(sha, first) for alias, sha in commits}
        found |= {alias: self._pull_node(int(number), first) for alias, number in pulls}
        return {"data": {"repository": found}}

    def _commit_node(self, sha, first):
        pulls = [
            {
                "number": pull["number"],
                "merged": bool(pull["merged_at"]),
                "author": _actor(pull["user"]),
                "baseRefName": pull["base"]["ref"],
                "baseRepository": {"nameWithOwner": pull["base"]["repo"]["full_name"]},
            }
            for pull in self._pulls_of(None, sha)
        ]
        people = {"author": {"user": _user(self.pushers.get(sha))}, "committer": {"user": _user("web-flow")}}
        return people | {"associatedPullRequests": _connection(pulls, first)}

    def _pull_node(self, number, first):
        comments = [
            {
                "fullDatabaseId": str(each["id"]),
                "author": _actor(each["user"]),
                "body": each["body"],
                "createdAt": each["created_at"],
                "updatedAt": each["updated_at"],
                "lastEditedAt": each["updated_at"] if each["updated_at"] != each["created_at"] else None,
            }
            for each in self.comments
            if each["on"] == number
        ]
        return {"comments": _connection(comments, first)}

    def _scope_of_comment(self, call, number):
        on = self.comments[number - 1]["on"] if "issues/comments" in call.path else number
        return "pull-requests" if on in self.pulls else "issues"

    def _pulls_of(self, _, sha):
        return [pull for pull in self.pulls.values() if sha in pull["commits"]]

    def _edit_comment(self, call, number):
        self.comments[number - 1] |= {"body": call.json["body"], "updated_at": _time(1)}
        return self.comments[number - 1]

    def open_issue(self, login, title, body):
        number = len(self.pulls) + len(self.issues) + 1
        self.issues[number] = {"number": number, "user": _user(login), "state": "open", "title": title, "body": body}
        return self.issues[number]

    def _edit_issue(self, call, number):
        self.issues[number] |= call.json
        return self.issues[number]

    def _list_issues(self, call):
        pulls = [pull | {"pull_request": {}, "state": "open", "body": ""} for pull in self.pulls.values()]
        listed = [each for each in (*pulls, *self.issues.values()) if each["state"] == call.query.get("state", "open")]
        return [each for each in listed if call.query.get("creator") in (None, each["user"]["login"])]

    def _page(self, call, items):
        page = int(call.query.get("page", 1))
        link = f'<{self.host}{call.path}?{urlencode(call.query | {"page": page + 1})}>; rel="next"'
        return 200, items[(page - 1) * _PAGE : page * _PAGE], {"Link": link} if page * _PAGE < len(items) else {}
