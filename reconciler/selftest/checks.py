"""What a check is, and what becomes of running one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING

from reconciler.selftest.errors import MismatchError, NotTriedError
from reconciler.unity.errors import DeniedError, NoWarehouseError, UnityError, error_class

if TYPE_CHECKING:
    from reconciler.selftest.scratch import Scratch

REFUSED = "refused"


class CheckStatus(StrEnum):
    PASSED = "passed"
    DIFFERS = "differs"  # and the reconciler can work with that
    FAILED = "failed"
    NOT_TRIED = "not-tried"


@dataclass(frozen=True, slots=True)
class Result:
    name: str
    status: CheckStatus
    expected: str
    seen: str | None
    meaning: str | None
    quirk: str | None = None  # with which the sandbox behaves as was seen
    detail: str | None = None  # in the workspace's words, so never in a report that is to be shared


@dataclass(frozen=True, slots=True)
class SelftestCheck:
    name: str
    expected: str
    observe: Callable[["Scratch"], str | None]  # returns what it saw instead, in words that name nothing
    if_not: str  # what it means for the user if something else is seen, which fails the test
    tolerated: Mapping[str, str] = field(default_factory=dict)  # other answers, each with what it means
    quirk: str | None = None

    def run(self, scratch: "Scratch") -> Result:
        detail = None
        try:
            with scratch.for_check(self.name):
                seen = self.observe(scratch)
        except NotTriedError as why:
            return Result(self.name, CheckStatus.NOT_TRIED, self.expected, None, str(why))
        except MismatchError as mismatch:
            seen, detail = str(mismatch), mismatch.detail
        except NoWarehouseError:
            raise
        except UnityError as problem:
            seen, detail = in_plain_words(problem), str(problem)
        if seen is None:
            return Result(self.name, CheckStatus.PASSED, self.expected, self.expected, None)
        if seen in self.tolerated:
            return Result(self.name, CheckStatus.DIFFERS, self.expected, seen, self.tolerated[seen], self.quirk)
        return Result(self.name, CheckStatus.FAILED, self.expected, seen, self.if_not, None, detail)


class Checks(list[SelftestCheck]):
    def add(
        self, expected: str, if_not: str, tolerated: Mapping[str, str] | None = None, quirk: str | None = None
    ) -> Callable[[Callable[["Scratch"], str | None]], SelftestCheck]:
        """Makes a check of a function, under the function's name."""

        def added(observe: Callable[["Scratch"], str | None]) -> SelftestCheck:
            self.append(
                SelftestCheck(observe.__name__.replace("_", "-"), expected, observe, if_not, tolerated or {}, quirk)
            )
            return self[-1]

        return added


def in_plain_words(problem: UnityError) -> str:
    return f"an error: {error_class(str(problem)) or ('denied' if isinstance(problem, DeniedError) else 'no class')}"
