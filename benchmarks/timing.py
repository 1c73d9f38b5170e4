"""Timing a piece of work beside its peer."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from statistics import median
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from actrec.core.threads import one_torch_thread

HEADING = f"{'work':44} {'peer':22} {'ours s':>8} {'peer s':>8} {'ratio':>7} {'target':>7}  agreement"


class Timed(NamedTuple):
    seconds: float
    output: Any


class Row(NamedTuple):
    """`target` is the least that the peer's time should be, over ours."""

    work: str
    peer: str
    ours: float
    theirs: float
    target: float | None
    agreement: str = ""
    agrees: bool = True

    def __str__(self) -> str:
        ratio, target = self.theirs / self.ours, f"{self.target:.2f}" if self.target else ""
        verdict = " MISSED" * (ratio < (self.target or 0)) + " DISAGREES" * (not self.agrees)
        times = f"{self.ours:8.3f} {self.theirs:8.3f} {ratio:7.2f} {target:>7}"
        return f"{self.work:44} {self.peer:22} {times}  {self.agreement}{verdict}"


def race(*runners: Callable[[], Any], rounds: int = 3) -> list[Timed]:
    """Each one's median time and last output. They take turns, since a shared machine's speed drifts."""
    runs: list[list[Timed]] = [[] for _ in runners]
    for _ in range(rounds):
        for runner, own in zip(runners, runs, strict=True):
            start, output = time.perf_counter(), runner()
            own.append(Timed(time.perf_counter() - start, output))
    return [Timed(median(run.seconds for run in own), own[-1].output) for own in runs]


def alike(ours: Any, theirs: Any, least: float = 0.999) -> tuple[str, bool]:
    """The least cosine between their rows, and whether that is enough."""
    a, b = (np.atleast_2d(np.asarray(each, np.float64)) for each in (ours, theirs))
    cosine = ((a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)).min()
    return f"cosine {cosine:.5f}", bool(cosine >= least)


@contextmanager
def one_thread() -> Iterator[None]:
    with one_torch_thread(), threadpool_limits(1):
        yield
