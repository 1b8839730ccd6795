"""A bench in a git repository, inside a job on the stand-in for GitHub."""

from tests.support.git import TAG, Git
from tests.support.github import GitHub

REVIEWERS = ["ana", "ben", "author"]


class Merging:
    def __init__(self, bench, monkeypatch, stack):
        self.bench, self._monkeypatch = bench, monkeypatch
        self.git = Git.init(bench.folder)
        self.github = stack.enter_context(GitHub(lambda: self.git("rev-parse", "main")))
        self.token = self.github.token()
        self.enter_job()

    def enter_job(self, **run):
        for name, value in self.github.variables(self.token, **run).items():
            self._monkeypatch.setenv(name, value)

    def start(self, access=None, **approval):
        """With a base that was applied a minute ago."""
        self.bench.environment()
        self.bench.contract(access=access or {"grants": []})
        self._monkeypatch.delenv("GITHUB_ACTIONS")
        self.bench.converge()
        self.enter_job()
        self.bench.environment(approval={"via": "comment", "reviewers": REVIEWERS} | approval)
        self.merge("founder")
        self.git.tag()
        self.bench.relay.requests.clear()

    def merge(self, author="author"):
        return self.github.merged(self.github.open_pull(author), self.git.commit())

    def propose(self, author="author", **contract):
        """Merges a contract and plans it. Returns the pull request's number."""
        self.bench.contract(**contract)
        number = self.merge(author)
        assert self.bench.plan("--base", TAG).code == 0
        return number

    def approve(self, number, *logins, digest=None, **how):
        for login in logins:
            self.github.say(number, login, f"/approve {digest or self.bench.saved['digest']}", **how)

    def apply(self, *arguments, via="comment"):
        return self.bench.json("apply", "plan.json", "--require-approval", via, "--base", TAG, *arguments)
