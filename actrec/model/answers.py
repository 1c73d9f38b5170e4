"""What a model says of a video."""

from typing import NamedTuple

from actrec.video.regions import Region


class _Answer(NamedTuple):
    labels: tuple[str, ...]
    scores: dict[str, float]


class Prediction(_Answer):
    """The answer for one video, or for one `region` of it.

    `scores` are calibrated probabilities, by class. `labels` is the best class and, from a multi-label model, any
    others that are more likely than not. Where there is none, `note` says why. A video that is unlike every class, or
    most like the background, keeps its scores. One with no motion, or too little, has none.

    `similarity` is the cosine to the nearest class, if the model has a bar for that.
    """

    note: str | None = None
    region: Region | None = None
    similarity: float | None = None

    @property
    def label(self) -> str | None:
        return self.labels[0] if self.labels else None


class Judgement(NamedTuple):
    """A vector's probabilities, in the order of the classes, and its similarity over the bar: 1 or more is familiar."""

    scores: list[float]
    familiarity: float = float("inf")
    similarity: float | None = None


class Scored(NamedTuple):
    """A video's judgement, even if there is a `doubt` that withholds its label and its scores."""

    judgement: Judgement
    doubt: str | None = None
