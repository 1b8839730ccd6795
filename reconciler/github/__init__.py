"""The only GitHub code: approvals, the pull request's comment, the drift issue and a job's output."""
