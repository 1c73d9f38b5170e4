"""What live prediction says."""

from typing import NamedTuple

from actrec.video.regions import Region

THE_END = "the end"


class Change(NamedTuple):
    """From the second `start` of the stream on, until the next change of its `region`. With no label, `note` says why.

    `scores` are the probabilities at the moment of the change.
    """

    start: float
    labels: tuple[str, ...]
    scores: dict[str, float]
    note: str | None = None
    region: Region | None = None

    @property
    def label(self) -> str | None:
        return self.labels[0] if self.labels else None


class Verdict(NamedTuple):
    """The same for a run of frames, from this `frame` on. It need not differ from the one before."""

    frame: int
    labels: tuple[str, ...] = ()
    scores: list[float] | None = None
    note: str | None = None
