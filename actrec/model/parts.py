"""What a trained model holds."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from torch import Tensor

from actrec.cache.row_format import Precision
from actrec.classifiers.base import Classifier
from actrec.classifiers.familiarity import Familiarity
from actrec.core.errors import ActrecError, VideoError
from actrec.core.hardware import available_cores
from actrec.core.task import NO_ACTION, UNLIKE, Task
from actrec.core.threads import single_threaded_pool
from actrec.features.base import Features
from actrec.features.outline import OUTLINE, RECORDING_WINDOW
from actrec.model.answers import Prediction, Scored
from actrec.model.batches import share_bar
from actrec.model.branch import Branch
from actrec.model.described import NO_MOTION, DescribedVideo, Progress, described
from actrec.model.judge import Judge
from actrec.model.places import Places
from actrec.model.timelines import Temporal, Watched
from actrec.video.file import VideoFile
from actrec.video.reader import MAX_SHORT_SIDE, VideoReader, inspect
from actrec.video.writer import RATE

log = logging.getLogger(__name__)

MIN_WINDOW_SECONDS, MAX_WINDOW_SECONDS = 1, 10


@dataclass(frozen=True, kw_only=True)
class Model:
    """A trained model's parts, and what they make of a video that has been extracted. `Recognizer` has the verbs.

    `clip_seconds` is the training clips' median length, `largest_side` their longest short side, and `trained_on`
    identifies them. One that learnt from whole recordings has a `temporal` part. One that `knows_stillness` was taught
    a still class, or still background, and so answers where nothing moves. `places` has any regions that it learnt in.

    `workers` is the number of threads that it uses. Unless it is to `refuse`, it labels even what is unlike every
    class. These two are not saved.
    """

    reader: VideoReader
    branches: Sequence[Branch] = field(repr=False)
    precision: Precision
    classifier: Classifier = field(repr=False)
    familiarity: Familiarity | None = field(default=None, repr=False)
    temporal: Temporal | None = field(default=None, repr=False)
    knows_stillness: bool = False
    places: Places = field(default_factory=Places)
    classes: Sequence[str]
    multi_label: bool = False
    clip_seconds: float
    largest_side: int | None = None
    trained_on: frozenset[str] = field(default=frozenset(), repr=False)
    workers: int = field(default_factory=available_cores)
    refuse: bool = True

    @property
    def task(self) -> Task:
        metric: Any = "mAP" if self.multi_label else "accuracy"
        return Task(classes=self.classes, metric=metric, multi_label=self.multi_label)

    @property
    def judge(self) -> Judge:
        frames, familiarity = self.clip_seconds * (self.reader.rate or RATE), self.familiarity if self.refuse else None
        return Judge(self.branches, self.classifier, familiarity, len(self.classes), frames, self.knows_stillness)

    @property
    def extracted(self) -> list[Features]:
        """Each branch's features, and any outline."""
        return [*(branch.features for branch in self.branches), *[OUTLINE] * bool(self.temporal)]

    @property
    def table_settings(self) -> dict[str, Any]:
        """How to read a table to score it on. A temporal model that learnt no background never gives any."""
        ignores = self.temporal and not self.temporal.model.has_background
        return {"classes": tuple(self.classes), "gaps": "ignore" if ignores else "background"}

    def window_frames(self, working_rate: float, window: float | None = None) -> int:
        """The frames that get a clip's descriptors in a timeline. For a model of clips they are its windows."""
        if not self.branches[0].features.base.reads_video:
            raise ActrecError("A timeline needs a video, and this model reads files of descriptors.")
        if not (window is None or 0 < window < np.inf):
            raise ActrecError(f"Expected a window of over 0 s, not {window}.")
        if self.temporal:
            if window:
                log.warning("This model learnt its timelines from whole recordings, so it takes no window.")
            return RECORDING_WINDOW
        least = max(branch.features.base.least_frames for branch in self.branches)
        if window is None:
            return max(round(min(max(self.clip_seconds, MIN_WINDOW_SECONDS), MAX_WINDOW_SECONDS) * working_rate), least)
        if (length := max(round(window * working_rate), 1)) < least:
            raise ActrecError(f"A window must last at least {least / working_rate:.2f} s, to hold a trajectory.")
        return length

    def _described(
        self, files: Sequence[VideoFile], workers: int, progress: Progress, window: int | None = None
    ) -> AbstractContextManager[list[DescribedVideo]]:
        how: Any = {"workers": workers, "progress": progress, "window": RECORDING_WINDOW if self.temporal else window}
        return described(files, self.branches, self.extracted, self.reader, self.precision, **how)

    def _vector(self, seen: DescribedVideo) -> Tensor:
        return self.temporal.clip_vector(seen) if self.temporal else seen.vector()

    def _doubt(self, seen: DescribedVideo) -> str | None:
        """A model of release 0.1.0 knows its videos' size only if they were not shrunk."""
        working = self.reader.short_side or MAX_SHORT_SIDE
        doubt = seen.doubt(self.largest_side or (working if working < MAX_SHORT_SIDE else None))
        return None if doubt == NO_MOTION and self.knows_stillness else doubt

    def _scored(self, seen: DescribedVideo) -> Scored:
        return Scored(self.judge.vector(self._vector(seen)), self._doubt(seen))

    def _prediction(self, seen: DescribedVideo, scored: Scored | None = None) -> Prediction:
        (scores, familiarity, similarity), note = scored or self._scored(seen)
        named = {} if note else dict(zip(self.classes, scores, strict=True))
        if not note and self.temporal and max(scores) < (0.5 if self.multi_label else 1 - sum(scores)):
            note = NO_ACTION
        note = note or (UNLIKE if familiarity < 1 else None)
        found = Prediction(() if note else self.task.predicted(scores), named)
        found.note, found.region, found.similarity = note, seen.file.region, similarity if named else None
        return found

    @contextmanager
    def watching(self, files: Sequence[VideoFile], window: float | None = None) -> Iterator[list[Watched]]:
        """Extract a recording's regions once, for their timelines."""
        reads_video = self.branches[0].features.base.reads_video
        length = self.window_frames(self.reader.frame_rate(inspect(files[0])) if reads_video else RATE, window)
        with (
            share_bar(1 + len(files), "Timeline") as advance,
            self._described(files, self.workers, advance, length) as every,
            single_threaded_pool(self.workers) as pool,
        ):
            if doubts := [doubt for seen in every if (doubt := self._doubt(seen)) not in (None, NO_MOTION)]:
                raise VideoError(doubts[0])
            temporal = self.temporal and self.temporal._replace(refuses=self.refuse)
            yield [
                Watched(seen, self.task, self.judge, temporal, length, pool, self.workers, advance) for seen in every
            ]
