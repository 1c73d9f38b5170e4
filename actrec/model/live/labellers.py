"""Labelling one region's frames as they come. Frames are those at the working rate, counted from a run's first."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Sequence
from functools import partial
from itertools import compress

import numpy as np
import torch

from actrec.core.task import NO_ACTION, UNLIKE, Task
from actrec.model.answers import Judgement
from actrec.model.judge import Judge
from actrec.model.live.changes import Verdict
from actrec.model.live.rows import LiveRows
from actrec.model.timelines import Temporal
from actrec.temporal.cells import REACHES, Encoding, Footage
from actrec.temporal.timeline import KEEPING_BAR
from actrec.video.activity import MIN_SECONDS, ChangeDetector

FIRST_HOP_SECONDS, HOP_SECONDS = 0.1, 0.3
HOPS_A_WINDOW = 8
SPARE_FRAMES = 3  # beyond a trajectory's, before a first window is judged
VOTES = 3
LOOK_AHEAD_SECONDS = 2
CELLS_A_STEP = 2
MOST_REACH_FRAMES = 256  # of any descriptor, on either side of its time


class Labeller(ABC):
    def __init__(self, rows: Sequence[LiveRows]) -> None:
        self._rows, self.n_frames = rows, 0

    def push(self, frame: np.ndarray) -> list[Verdict]:
        for rows in self._rows:
            rows.push(frame)
        self.n_frames += 1
        return self._after(frame)

    def close(self) -> list[Verdict]:
        for rows in self._rows:
            rows.close()
        return self._at_the_end() if self.n_frames else []

    def _forget(self, before: int) -> None:
        for rows in self._rows:
            rows.forget(before)

    @abstractmethod
    def _after(self, frame: np.ndarray) -> list[Verdict]: ...

    def _at_the_end(self) -> list[Verdict]:
        return []


class WindowLabeller(Labeller):
    """For a model of clips: the latest few windows vote. They last so many frames, or since the last pause."""

    def __init__(self, rows: Sequence[LiveRows], judge: Judge, task: Task, length: int, rate: float) -> None:
        super().__init__(rows)
        self._judge, self._task, self._length, self._rate = judge, task, length, rate
        self._detector, self._least = ChangeDetector(rate), max(x.features.base.least_frames for x in judge.branches)
        self._began, self._changed, self._moves, self._due = 0, -np.inf, False, 0
        self._votes, self._has_label = deque[Judgement](maxlen=VOTES), False
        self._labels: tuple[str, ...] = ()

    def _begin(self, frame: int, *, moves: bool) -> None:
        self._began, self._moves, self._has_label = frame, moves, False
        self._due = frame + min(self._least + SPARE_FRAMES, self._length)
        self._votes.clear()
        self._labels = ()

    def _after(self, frame: np.ndarray) -> list[Verdict]:
        now, verdicts = self.n_frames, []
        if self._detector(frame):
            self._changed = now
            if not self._moves:
                self._begin(max(now - 1 - self._detector.lag // 2, 0), moves=True)
        elif now - max(self._changed, 0) >= MIN_SECONDS * self._rate and (self._moves or not self._due):
            self._begin(int(max(self._changed - self._detector.lag, 0)), moves=False)
            verdicts += [Verdict(self._began, note=NO_ACTION)] * (not self._judge.knows_stillness)
        if now >= self._due > 0 and (self._moves or self._judge.knows_stillness):
            verdicts += self._judged(now)
        self._forget(now - self._length - MOST_REACH_FRAMES)
        return verdicts

    def _judged(self, now: int) -> list[Verdict]:
        frames = range(max(now - self._length, self._began), now)
        found = self._judge.window([rows.between for rows in self._rows], frames)
        is_early = not self._has_label and len(frames) < self._length
        hop = (
            FIRST_HOP_SECONDS * self._rate if is_early else max(HOP_SECONDS * self._rate, self._length / HOPS_A_WINDOW)
        )
        self._due, start = now + max(round(hop), 1), frames[len(frames) // 2] if self._has_label else frames.start
        if found is None:
            self._votes.clear()
            return [Verdict(start, note=NO_ACTION)] * (not is_early)
        self._votes.append(found)
        weights = np.arange(1, len(self._votes) + 1)
        scores, familiarity = (np.average([x[field] for x in self._votes], 0, weights) for field in (0, 1))
        labels = self._task.predicted(scores.tolist())
        is_unlike = familiarity < (KEEPING_BAR if set(labels) == set(self._labels) else 1)
        if is_early and (len(self._votes) < VOTES or is_unlike):
            return []
        if is_unlike and self._labels and familiarity >= KEEPING_BAR:  # one action is giving way to another
            return []
        labels, note = ((), UNLIKE) if is_unlike else (labels, None)
        self._has_label, self._labels = True, labels
        return [Verdict(start, labels, scores.tolist(), note)]


class CellLabeller(Labeller):
    """For a model of recordings: a cell is settled once `LOOK_AHEAD_SECONDS` have followed it.

    The latest cells' features are made again at each step, as their windows fill and the longer strides join in.
    """

    def __init__(
        self,
        rows: Sequence[LiveRows],
        temporal: Temporal,
        encodings: Sequence[Encoding],
        classes: Sequence[str],
        rate: float,
    ) -> None:
        super().__init__(rows)
        self._temporal, self._encodings, self._classes, self._cell = (
            temporal,
            encodings,
            classes,
            temporal.reduction.frames,
        )
        self._ahead = max(round(LOOK_AHEAD_SECONDS * rate / self._cell), 1)
        self._settled, self._past = 0, deque[torch.Tensor](maxlen=temporal.model.network.reach)
        self._state: np.ndarray | None = None
        self._totals: np.ndarray | None = None  # every state stays possible, or one wrong turn would hold for long
        self._run = torch.zeros(0), 0  # the sum of the features of the settled cells in that state, and their number

    def _after(self, frame: np.ndarray) -> list[Verdict]:
        n_ready = self.n_frames // self._cell - self._ahead - self._settled
        return self._settle(n_ready) if n_ready >= CELLS_A_STEP else []

    def _at_the_end(self) -> list[Verdict]:
        return self._settle(-(-self.n_frames // self._cell) - self._settled)

    def _open_cells(self) -> torch.Tensor:
        first = max(self._settled - max(REACHES), 0)
        *branches, outline = (partial(rows.between, range(self.n_frames)) for rows in self._rows)
        footage = Footage(range(first * self._cell, self.n_frames), branches, outline)
        edges = footage.edges(self._cell)
        self._forget(footage.frames.start - MOST_REACH_FRAMES)
        return self._temporal.reduction.block(
            self._encodings, footage, edges, range(self._settled - first, len(edges) - 1)
        )

    def _settle(self, count: int) -> list[Verdict]:
        model, features, verdicts = self._temporal.model, self._open_cells(), []
        found = model.probabilities(torch.cat([*(each[None] for each in self._past), features]))[len(self._past) :]
        states = model.smoothing.states(found, multi_label=model.calibration.several, after=self._totals)
        self._totals = model.smoothing.advanced(self._totals, found[:count], multi_label=model.calibration.several)
        for index, (state, own) in enumerate(zip(states[:count], features, strict=False)):
            is_same = self._state is not None and (state == self._state).all()
            self._run = (self._run[0] + own, self._run[1] + 1) if is_same else (own.float(), 1)
            self._state, scores = state, found[index, : len(self._classes)].tolist()
            to_come = features[index + 1 :][torch.as_tensor((states[index + 1 :] == state).all(1).cumprod() > 0)]
            mean = (self._run[0] + to_come.float().sum(0)) / (self._run[1] + len(to_come))
            labels = sorted(compress(self._classes, state), key=lambda name: -scores[self._classes.index(name)])
            note = NO_ACTION if not labels else UNLIKE if self._temporal.is_unlike(mean[None])[0] else None
            verdicts.append(Verdict((self._settled + index) * self._cell, () if note else tuple(labels), scores, note))
        self._past.extend(features[:count].clone())
        self._settled += count
        return verdicts
