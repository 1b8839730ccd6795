rules:
  unpinned-uses:
    config:
      policies:
        # GitHub's own actions go by tag. Anyone else's must be pinned to a commit.
        "actions/*": ref-pin
        "*": hash-pin
  self-repository:
    # It asks for `uses: $/`, which actionlint refuses. Each job has just checked out its own commit.
    disable: true
