"""Runs `reconciler` with the given arguments, and prints where the CPU time of all its threads went."""

import cProfile
import io
import pstats
import sys
import threading
import time
from contextlib import redirect_stdout

from reconciler.cli import main

_TOP = 25


def profile(arguments: list[str]) -> int:
    profiles: list[cProfile.Profile] = []

    def start(*_: object) -> None:
        profiles.append(own := cProfile.Profile(time.thread_time))
        own.enable()

    threading.setprofile(start)
    start()
    with redirect_stdout(io.StringIO()):
        code = main(arguments)
    stats = pstats.Stats(*profiles)
    stats.sort_stats("cumulative").print_stats(r"reconciler[/\\]", _TOP)
    stats.sort_stats("tottime").print_stats(_TOP)
    return code


if __name__ == "__main__":
    if sys.version_info >= (3, 12):
        sys.exit("Profiling needs Python 3.11: later versions allow only one profiler for all threads.")
    sys.exit(profile(sys.argv[1:]))
