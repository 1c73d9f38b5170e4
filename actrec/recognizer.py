"""A trained model with all that it needs to label a video."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, fields
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from actrec import timeline
from actrec.branch import Branch
from actrec.cache.descriptor_file import Precision
from actrec.classifiers.base import Classifier
from actrec.errors import ActrecError, VideoError
from actrec.features.base import Features
from actrec.features.transforms import Transform
from actrec.hardware import available_cores, choose_device
from actrec.model_files import SETTINGS_FILE, read_model, write_model
from actrec.observation import Observation, Progress, observe
from actrec.task import Task
from actrec.threads import map_ahead, single_threaded_pool
from actrec.video.activity import moving_stretches
from actrec.video.arrays import Video, as_file
from actrec.video.file import VideoFile, files_in
from actrec.video.reader import VideoReader, inspect
from actrec.video.writer import RATE

MIN_WINDOW_SECONDS, MAX_WINDOW_SECONDS = 1, 10

StrPath = str | PathLike[str]


class Prediction(NamedTuple):
    """`scores` are calibrated probabilities, by class. `labels` is the best class and, from a multi-label model, any
    others that are more likely than not. If no motion was seen, both are empty.
    """

    labels: tuple[str, ...]
    scores: dict[str, float]

    @property
    def label(self) -> str | None:
        return self.labels[0] if self.labels else None


class Scored(NamedTuple):
    """A video's probabilities, in the order of the classes, even if it showed no motion."""

    scores: list[float]
    shows_motion: bool


def _bar(total: int, title: str) -> tqdm:
    """A terminal's is erased at the end. A log gets one only if the work is long."""
    delay = 0 if sys.stderr.isatty() else 3
    return tqdm(total=total, desc=title, delay=delay, leave=False, bar_format="{l_bar}{bar}| {elapsed}<{remaining}")


def _advance(bar: tqdm) -> Progress:
    return lambda share: bar.update(min(share, max((bar.total or 0) - bar.n, 0)))


@dataclass(frozen=True, kw_only=True)
class Recognizer:
    """`clip_seconds` is the training clips' median length, and `trained_on` identifies them.

    `workers` is the number of threads that it uses, and is not saved.
    """

    reader: VideoReader
    branches: Sequence[Branch] = field(repr=False)
    precision: Precision
    classifier: Classifier = field(repr=False)
    classes: Sequence[str]
    multi_label: bool = False
    clip_seconds: float
    trained_on: frozenset[str] = field(default=frozenset(), repr=False)
    workers: int = field(default_factory=available_cores)

    @property
    def task(self) -> Task:
        return Task(
            classes=self.classes, metric="mAP" if self.multi_label else "accuracy", multi_label=self.multi_label
        )

    def _observe(self, file: VideoFile, workers: int, progress: Progress) -> AbstractContextManager[Observation]:
        return observe(file, self.branches, self.reader, self.precision, workers=workers, progress=progress)

    def _scores(self, vector: Tensor) -> list[float]:
        return self.classifier.scores(vector[None])[0].tolist()

    def _score(self, file: VideoFile, workers: int, progress: Progress) -> Scored:
        with self._observe(file, workers, progress) as seen:
            return Scored(self._scores(seen.vector()), seen.shows_motion)

    def _prediction(self, scored: Scored) -> Prediction:
        if not scored.shows_motion:
            return Prediction((), {})
        return Prediction(self.task.predicted(scored.scores), dict(zip(self.classes, scored.scores, strict=True)))

    @contextmanager
    def _file(self, video: Video, rate: float | None) -> Iterator[Path]:
        with TemporaryDirectory(prefix="actrec") as folder:
            path = as_file(video, (self.reader.rate or RATE) if rate is None else rate, Path(folder, "frames"))
            if path.is_dir():
                raise ActrecError(f"{path} is a folder. Use predict_all for folders and lists.")
            try:
                yield path
            except VideoError as error:
                raise VideoError(f"{path}: {error}") from error

    def predict(
        self, video: Video, *, rate: float | None = None, frames: range | None = None, boxes: StrPath | None = None
    ) -> Prediction:
        """Label one video: a file, or (frames, height, width, 3) uint8 RGB at `rate` a second, by default the model's.

        `frames` takes a part of it, counted from 0. `boxes` is a .bb file of where the people are.
        """
        with self._file(video, rate) as path, _bar(1, "Predicting") as bar:
            file = VideoFile(path, span=frames, boxes=Path(boxes) if boxes else None)
            return self._prediction(self._score(file, self.workers, _advance(bar)))

    def score_all(self, files: Sequence[VideoFile]) -> Iterator[Scored | VideoError]:
        """In order, several at a time."""
        at_once, stopped = max(min(self.workers, len(files)), 1), Event()

        def progress(share: float) -> None:
            if stopped.is_set():
                raise InterruptedError
            _advance(bar)(share)

        def score(file: VideoFile) -> Scored | VideoError:
            try:
                return self._score(file, self.workers // at_once, progress)
            except VideoError as error:
                return error

        with _bar(len(files), "Predicting") as bar, single_threaded_pool(at_once) as pool:
            try:
                yield from map(score, files) if at_once == 1 else map_ahead(pool, score, files, ahead=8 * at_once)
            finally:
                stopped.set()

    def files(self, places: StrPath | Iterable[StrPath]) -> list[Path]:
        """These files, and those that the model can read at any depth in these folders."""
        listed = [places] if isinstance(places, str | PathLike) else places
        return files_in([Path(place).expanduser() for place in listed], self.branches[0].features.base.suffixes)

    def predict_all(self, places: StrPath | Iterable[StrPath]) -> Iterator[tuple[Path, Prediction | VideoError]]:
        """Each video in these files and folders, with its prediction or with why it cannot be read."""
        paths = self.files(places)
        for path, found in zip(paths, self.score_all([VideoFile(path) for path in paths]), strict=True):
            yield path, self._prediction(found) if isinstance(found, Scored) else found

    def timeline(
        self, video: Video, *, rate: float | None = None, window: float | None = None, threshold: float = 0
    ) -> list[timeline.Segment]:
        """Segments that cover the video, from windows of so many seconds: by default, the training clips' length.

        There is no action where nothing moves, or where the best class's probability is under the `threshold`.
        """
        chosen, least = window is None, max(branch.features.base.least_frames for branch in self.branches)
        window = min(max(self.clip_seconds, MIN_WINDOW_SECONDS), MAX_WINDOW_SECONDS) if window is None else window
        if not (0 < window < np.inf and 0 <= threshold <= 1):
            raise ActrecError(
                f"Expected a window of over 0 s and a threshold from 0 to 1, not {window} and {threshold}."
            )
        if not self.branches[0].features.base.reads_video:
            raise ActrecError("A timeline needs a video, and this model reads files of descriptors.")
        with self._file(video, rate) as path, _bar(2, "Timeline") as bar:
            info, advance = inspect(file := VideoFile(path)), _advance(bar)
            working_rate = self.reader.length(info) / info.seconds
            length = max(round(window * working_rate), least if chosen else 1)
            if length < least:
                raise ActrecError(f"A window must last at least {least / working_rate:.2f} s, to hold a trajectory.")
            with self._observe(file, self.workers, advance) as seen, single_threaded_pool(self.workers) as pool:
                stretches, n_frames = moving_stretches(self.reader.frames(file), working_rate)

                def judge(frames: range) -> list[float] | None:
                    vector = seen.vector((frames.start / n_frames, frames.stop / n_frames))
                    advance(len(frames) / n_frames / timeline.OVERLAP)
                    return self._scores(vector) if vector.any() else None

                cells = timeline.cells(stretches, n_frames, length, lambda windows: list(pool.map(judge, windows)))
                return timeline.segments(cells, self.task, lambda at: self.reader.second_of(info, at), threshold)

    def save(self, folder: StrPath) -> None:
        write_model(Path(folder).expanduser(), {each.name: getattr(self, each.name) for each in fields(self)})

    @classmethod
    def load(
        cls,
        folder: StrPath,
        *,
        device: str | torch.device = "cpu",
        workers: int | None = None,
        transforms: Iterable[type[Transform]] = (),
        features: Features | None = None,
    ) -> "Recognizer":
        """Open a model's folder, or the run's that holds it. It is data only, and nothing in it is executed.

        A model that uses `transforms` of your own needs their classes. `features` replace the first branch's.
        """
        if workers is not None and workers < 1:
            raise ActrecError(f"workers is {workers}. Expected at least 1.")
        folder = Path(folder).expanduser()
        if not (folder / SETTINGS_FILE).exists() and (folder / "model").is_dir():
            folder /= "model"
        return cls(
            **read_model(folder, choose_device(device), transforms, features), workers=workers or available_cores()
        )
