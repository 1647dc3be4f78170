"""Doing one job for many cases, so that a bad case never stops the others."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol, TypeVar

from foredose.core.errors import CaseError

Progress = Callable[[str, int, int], None]
"""Called with the name of a step, how much of it is done, and its total."""

# Starting worker processes costs about as much as this many cases.
_WORTH_PROCESSES = 24


def no_progress(step: str, done: int, total: int) -> None:
    """The default: say nothing."""


class Labelled(Protocol):
    @property
    def label(self) -> str: ...


_Case = TypeVar("_Case", bound=Labelled)
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Skipped:
    """A case that could not be used."""

    label: str
    reason: str

    def __str__(self) -> str:
        return f"{self.label}: {self.reason}"


def _attempt(job: Callable[[_Case], _Result], item: _Case) -> _Result | Skipped:
    try:
        return job(item)
    except CaseError as error:
        return Skipped(item.label, str(error))


def _run(
    job: Callable[[_Item], _Result], items: Sequence[_Item], step: str, progress: Progress, prefer: str
) -> Iterator[_Result]:
    """Results in order. Only a few are under way at once, so memory stays flat."""
    from threadpoolctl import threadpool_limits

    progress(step, 0, len(items))
    # One BLAS thread for each job: more would only compete, and could change the last digits.
    with threadpool_limits(1):
        results = map(job, items)
        if len(items) > 1:
            from joblib import Parallel, delayed

            results = Parallel(n_jobs=-1, prefer=prefer, return_as="generator", batch_size=1)(
                delayed(job)(item) for item in items
            )
        for done, result in enumerate(results, start=1):
            progress(step, done, len(items))
            yield result


def in_threads(job: Callable[[_Item], _Result], items: Sequence[_Item], step: str, progress: Progress) -> list[_Result]:
    """For work on large shared arrays."""
    return list(_run(job, items, step, progress, "threads"))


def for_each_case(
    job: Callable[[_Case], _Result], cases: Sequence[_Case], step: str, progress: Progress, *, threads: bool = False
) -> Iterator[_Result | Skipped]:
    prefer = "threads" if threads or len(cases) < _WORTH_PROCESSES else "processes"
    return _run(partial(_attempt, job), cases, step, progress, prefer)
