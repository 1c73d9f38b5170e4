"""How a model makes a video's timeline: by its temporal model or, if it learnt from clips, by windows that vote."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise, starmap
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from actrec.cache.descriptors import DescriptorStore
from actrec.classifiers.familiarity import Familiarity
from actrec.core.task import Task
from actrec.model.answers import Judgement
from actrec.model.branch import Branch
from actrec.model.described import DescribedVideo, Progress
from actrec.model.judge import Judge
from actrec.temporal import timeline
from actrec.temporal.cells import CellReduction, Encoding, Footage
from actrec.temporal.model import TemporalModel
from actrec.temporal.scores import run_edges
from actrec.temporal.timeline import Timeline
from actrec.video.activity import moving_stretches
from actrec.video.file import VideoFile
from actrec.video.info import VideoInfo


class Temporal(NamedTuple):
    """What a model that learnt from whole recordings has beside its branches.

    If it `refuses`, a bout gets no label when its cells' mean is under the bar of the `familiarity`.
    """

    reduction: CellReduction
    model: TemporalModel
    familiarity: Familiarity | None = None
    refuses: bool = True

    def is_unlike(self, means: Tensor) -> np.ndarray:
        if not (self.familiarity and self.refuses):
            return np.zeros(len(means), bool)
        return self.familiarity.refuses(self.reduction.of_branches(means)).numpy()

    def timeline(self, features: Tensor, frames: range, seconds: np.ndarray) -> Timeline:
        """From the `features` of the cells of some `frames`. `seconds` are those of all the recording's frames."""
        states, found = (each[:, : int(self.model.n_classes)] for each in self.model(features))
        unlike = self.is_unlike(run_means(features, edges := run_edges(states))).repeat(np.diff(edges)) & states.any(1)
        return Timeline(seconds[[*frames[:: self.reduction.frames], frames.stop]], states, found).without(unlike)

    def clip_vector(self, seen: DescribedVideo, frames: range | None = None) -> Tensor:
        return self.reduction.clip(encodings_of(seen.branches), footage_of(seen.file, seen.stores, frames))[0]


def run_means(features: Tensor, edges: np.ndarray) -> Tensor:
    return torch.stack([run.mean(0, dtype=torch.float32) for run in features.split(np.diff(edges).tolist())])


def footage_of(video: VideoFile, stores: Sequence[DescriptorStore], frames: range | None = None) -> Footage:
    """Of these `frames`, or of all. The last of the `stores` is the outline's."""
    frames = range(stores[-1].count(video)) if frames is None else frames
    *branches, outline = (partial(store.between, video, frames) for store in stores)
    return Footage(frames, branches, outline)


def working_seconds(video: VideoFile, info: VideoInfo, outline: DescriptorStore) -> np.ndarray:
    """When a player shows each frame that was read, and when the last one ends."""
    return np.array(outline.reader.seconds_of(info, range(outline.count(video) + 1)))


def working_frames(frames: range, info: VideoInfo, seconds: np.ndarray) -> range:
    """Some of a file's own frames as those that were read at these `seconds`, of which there is at least one."""
    times = [info.second_of(frames.start), info.second_of(frames.stop)]
    start, stop = np.searchsorted((seconds[1:] + seconds[:-1]) / 2, times).tolist()
    start, stop = min(start, len(seconds) - 2), len(seconds) - 1 if frames.stop >= info.frames else stop
    return range(start, max(stop, start + 1))


def encodings_of(branches: Sequence[Branch]) -> list[Encoding]:
    return [Encoding(branch.features.base, branch.encoder) for branch in branches]


@dataclass(frozen=True)
class Watched:
    """A recording that a model has extracted.

    Without a `temporal` part, windows of `length` frames vote wherever something moves or, if the judge knows
    stillness, everywhere.
    """

    seen: DescribedVideo
    task: Task
    judge: Judge
    temporal: Temporal | None
    length: int
    pool: Executor
    workers: int
    progress: Progress

    @cached_property
    def _seconds(self) -> np.ndarray:
        return working_seconds(self.seen.file, self.seen.info, self.seen.stores[-1])

    def as_clip(self, frames: range) -> Judgement:
        """Of some of the file's frames as a clip, by a model of recordings."""
        assert self.temporal
        return self.judge.vector(
            self.temporal.clip_vector(self.seen, working_frames(frames, self.seen.info, self._seconds))
        )

    def timeline(self, frames: range | None = None) -> Timeline:
        """It covers at least these frames of the file."""
        if not self.temporal:
            return self._voted
        own = working_frames(frames or range(self.seen.info.frames), self.seen.info, self._seconds)
        reduction, footage, blocks = self.temporal.reduction, footage_of(self.seen.file, self.seen.stores, own), []
        for block in reduction.blocks(encodings_of(self.seen.branches), footage, self.pool, self.workers):
            blocks.append(block)
            self.progress(len(block) * reduction.frames / len(self._seconds))
        return self.temporal.timeline(torch.cat(blocks), own, self._seconds)

    @cached_property
    def _voted(self) -> Timeline:
        seen, reader = self.seen, self.seen.stores[0].reader
        stretches, n_frames = moving_stretches(reader.frames(seen.file), reader.frame_rate(seen.info))
        if self.judge.knows_stillness:
            edges = sorted({0, n_frames, *(edge for each in stretches for edge in (each.start, each.stop))})
            stretches = list(starmap(range, pairwise(edges)))

        def judge(frames: range) -> Judgement | None:
            self.progress(len(frames) / n_frames / timeline.OVERLAP)
            return self.judge.window(seen.rows, frames)

        cells = timeline.cells(stretches, n_frames, self.length, lambda windows: list(self.pool.map(judge, windows)))
        return Timeline.voted(cells, self.task, reader.seconds_of(seen.info, range(n_frames + 1)), self.length)
