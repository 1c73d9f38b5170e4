"""A trained model with all that it needs to label a video."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field, fields
from os import PathLike
from pathlib import Path
from threading import Event
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from actrec.cache.row_format import Precision
from actrec.classifiers.base import Classifier
from actrec.core.errors import ActrecError, VideoError
from actrec.core.hardware import available_cores, choose_device
from actrec.core.progress import progress_bar
from actrec.core.scratch import temporary_folder
from actrec.core.task import NO_ACTION, Task
from actrec.core.threads import map_ahead, single_threaded_pool
from actrec.extraction.workers import one_opencv_thread
from actrec.features.base import Features
from actrec.features.outline import RECORDING_WINDOW
from actrec.features.transforms import Transform
from actrec.model.branch import Branch
from actrec.model.described import NO_MOTION, DescribedVideo, Progress, described
from actrec.model.files import Trusted, model_folder, read_model, write_model
from actrec.model.timelines import Temporal, Watched
from actrec.temporal.exports.folder import BIN_SECONDS, USUAL_FORMATS, Export
from actrec.temporal.timeline import Segment
from actrec.video.arrays import Video, as_file
from actrec.video.file import VideoFile
from actrec.video.paths import files_in, is_frame_folder
from actrec.video.reader import MAX_SHORT_SIDE, VideoReader, inspect, rate_note
from actrec.video.source import keeping_places
from actrec.video.writer import RATE

log = logging.getLogger(__name__)

MIN_WINDOW_SECONDS, MAX_WINDOW_SECONDS = 1, 10

T = TypeVar("T")
StrPath = str | PathLike[str]


class _Answer(NamedTuple):
    labels: tuple[str, ...]
    scores: dict[str, float]


class Prediction(_Answer):
    """The answer for one video.

    `scores` are calibrated probabilities, by class. `labels` is the best class and, from a multi-label model, any
    others that are more likely than not. If no motion was seen, or too little, both are empty, and `note` says so.
    A clip that is most like the background of a model's recordings keeps its `scores`, but has no label.
    """

    note: str | None = None

    @property
    def label(self) -> str | None:
        return self.labels[0] if self.labels else None


class Scored(NamedTuple):
    """A video's probabilities, in the order of the classes, even if there is a `doubt` that withholds its label."""

    scores: list[float]
    doubt: str | None


def _bar(total: int, title: str) -> tqdm:
    """A terminal's is erased at the end."""
    return progress_bar(total=total, title=title, leave=False, bar_format="{l_bar}{bar}| {elapsed}<{remaining}")


def _advance(bar: tqdm) -> Progress:
    return lambda share: bar.update(min(share, max((bar.total or 0) - bar.n, 0)))


@dataclass(frozen=True, kw_only=True)
class Recognizer:
    """A trained model.

    `clip_seconds` is the training clips' median length, `largest_side` their longest short side, and `trained_on`
    identifies them. One that learnt from whole recordings has a `temporal` part. One that `knows_stillness` was taught
    a still class, or still background, and so answers where nothing moves.

    `workers` is the number of threads that it uses, and is not saved.
    """

    reader: VideoReader
    branches: Sequence[Branch] = field(repr=False)
    precision: Precision
    classifier: Classifier = field(repr=False)
    temporal: Temporal | None = field(default=None, repr=False)
    knows_stillness: bool = False
    classes: Sequence[str]
    multi_label: bool = False
    clip_seconds: float
    largest_side: int | None = None
    trained_on: frozenset[str] = field(default=frozenset(), repr=False)
    workers: int = field(default_factory=available_cores)

    @property
    def task(self) -> Task:
        return Task(
            classes=self.classes, metric="mAP" if self.multi_label else "accuracy", multi_label=self.multi_label
        )

    @property
    def table_settings(self) -> dict[str, Any]:
        """How to read a table to score it on. A temporal model that learnt no background never gives any."""
        ignores = self.temporal and not self.temporal.model.has_background
        return {"classes": tuple(self.classes), "gaps": "ignore" if ignores else "background"}

    def _described(
        self, file: VideoFile, workers: int, progress: Progress, window: int | None = None
    ) -> AbstractContextManager[DescribedVideo]:
        how: Any = {"window": RECORDING_WINDOW, "outlined": True} if self.temporal else {"window": window}
        return described(file, self.branches, self.reader, self.precision, workers=workers, progress=progress, **how)

    def _vector(self, seen: DescribedVideo) -> Tensor:
        return self.temporal.clip_vector(seen) if self.temporal else seen.vector()

    def _scores(self, vector: Tensor) -> list[float]:
        """Any last output, for the background, is left out."""
        return self.classifier.scores(vector[None])[0, : len(self.classes)].tolist()

    def _doubt(self, seen: DescribedVideo) -> str | None:
        """A model of release 0.1.0 knows its videos' size only if they were not shrunk."""
        working = self.reader.short_side or MAX_SHORT_SIDE
        doubt = seen.doubt(self.largest_side or (working if working < MAX_SHORT_SIDE else None))
        return None if doubt == NO_MOTION and self.knows_stillness else doubt

    def _score(self, file: VideoFile, workers: int, progress: Progress) -> Scored:
        with self._described(file, workers, progress) as seen:
            return Scored(self._scores(self._vector(seen)), self._doubt(seen))

    def _prediction(self, scored: Scored) -> Prediction:
        if scored.doubt:
            (withheld := Prediction((), {})).note = scored.doubt
            return withheld
        scores, best = dict(zip(self.classes, scored.scores, strict=True)), max(scored.scores)
        if self.temporal and best < (0.5 if self.multi_label else 1 - sum(scored.scores)):
            (background := Prediction((), scores)).note = NO_ACTION
            return background
        return Prediction(self.task.predicted(scored.scores), scores)

    def _notice_rate(self, file: VideoFile) -> bool:
        """Say so, and return True, if the video's rate has to be assumed."""
        with suppress(VideoError):
            for note in rate_note({file: file.whole}, self.reader):
                log.warning(note)
                return True
        return False

    @contextmanager
    def _file(
        self, video: Video, rate: float | None, span: range | None = None, boxes: StrPath | None = None
    ) -> Iterator[VideoFile]:
        with temporary_folder() as folder:
            path = as_file(video, (self.reader.rate or RATE) if rate is None else rate, folder / "frames")
            if path.is_dir() and not is_frame_folder(path):
                raise ActrecError(f"{path} is a folder, and not one of frames. Use predict_all for folders and lists.")
            self._notice_rate(file := VideoFile(path, span=span, boxes=Path(boxes) if boxes else None, rate=rate))
            try:
                yield file
            except VideoError as error:
                raise VideoError(f"{path}: {error}") from error

    def predict(
        self, video: Video, *, rate: float | None = None, frames: range | None = None, boxes: StrPath | None = None
    ) -> Prediction:
        """Label one video: a file, a folder of frames, or (frames, height, width, 3) uint8 RGB.

        `rate` is its true number of frames a second: by default the file's own, or else the model's. `frames` takes a
        part of it, counted from 0. `boxes` is a .bb file of where the people are.
        """
        with self._file(video, rate, frames, boxes) as file, _bar(1, "Predicting") as bar:
            return self._prediction(self._score(file, self.workers, _advance(bar)))

    def embed(self, video: Video, *, rate: float | None = None, frames: range | None = None) -> np.ndarray:
        """The vector that the classifier reads, as float32. The arguments are those of `predict`."""
        with self._file(video, rate, frames) as file, _bar(1, "Embedding") as bar:
            return self._embed(file, self.workers, _advance(bar))

    def _embed(self, file: VideoFile, workers: int, progress: Progress) -> np.ndarray:
        with self._described(file, workers, progress) as seen:
            return self._vector(seen).cpu().numpy()

    def embed_all(
        self, places: StrPath | Iterable[StrPath], *, rate: float | None = None
    ) -> Iterator[tuple[Path, np.ndarray | VideoError]]:
        """As `predict_all`, but with each video's vector."""
        paths = self.files(places)
        return zip(paths, self._for_all([VideoFile(path, rate=rate) for path in paths], self._embed), strict=True)

    def score_all(self, files: Sequence[VideoFile]) -> Iterator[Scored | VideoError]:
        return self._for_all(files, self._score)

    def _for_all(
        self, files: Sequence[VideoFile], work: Callable[[VideoFile, int, Progress], T]
    ) -> Iterator[T | VideoError]:
        """In order, several at a time."""
        at_once, stopped = max(min(self.workers, len(files)), 1), Event()

        def progress(share: float) -> None:
            if stopped.is_set():
                raise InterruptedError
            _advance(bar)(share)

        def score(file: VideoFile) -> T | VideoError:
            try:
                return work(file, self.workers // at_once, progress)
            except VideoError as error:
                return error

        with (
            _bar(len(files), "Predicting") as bar,
            keeping_places(),
            one_opencv_thread(),
            single_threaded_pool(at_once) as pool,
        ):
            try:
                yield from map(score, files) if at_once == 1 else map_ahead(pool, score, files, ahead=8 * at_once)
            finally:
                stopped.set()

    def files(self, places: StrPath | Iterable[StrPath]) -> list[Path]:
        """These files, and those that the model can read at any depth in these folders."""
        listed = [places] if isinstance(places, str | PathLike) else places
        return files_in([Path(place).expanduser() for place in listed], self.branches[0].features.base.suffixes)

    def predict_all(
        self, places: StrPath | Iterable[StrPath], *, rate: float | None = None
    ) -> Iterator[tuple[Path, Prediction | VideoError]]:
        """Each video in these files and folders, with its prediction or with why it cannot be read."""
        files, noticed = [VideoFile(path, rate=rate) for path in self.files(places)], False
        for file, found in zip(files, self.score_all(files), strict=True):
            noticed = noticed or self._notice_rate(file)
            yield file.path, self._prediction(found) if isinstance(found, Scored) else found

    def window_frames(self, working_rate: float, window: float | None = None) -> int:
        """The length of a timeline's windows, for a model of clips."""
        least = max(branch.features.base.least_frames for branch in self.branches)
        if window is None:
            return max(round(min(max(self.clip_seconds, MIN_WINDOW_SECONDS), MAX_WINDOW_SECONDS) * working_rate), least)
        if (length := max(round(window * working_rate), 1)) < least:
            raise ActrecError(f"A window must last at least {least / working_rate:.2f} s, to hold a trajectory.")
        return length

    @contextmanager
    def watching(self, file: VideoFile, window: float | None = None) -> Iterator[Watched]:
        """Extract a recording once, for its timeline."""
        if not self.branches[0].features.base.reads_video:
            raise ActrecError("A timeline needs a video, and this model reads files of descriptors.")
        length = self.window_frames(self.reader.frame_rate(inspect(file)), None if self.temporal else window)
        with (
            _bar(2, "Timeline") as bar,
            self._described(file, self.workers, _advance(bar), length) as seen,
            single_threaded_pool(self.workers) as pool,
        ):
            if (doubt := self._doubt(seen)) not in (None, NO_MOTION):
                raise VideoError(doubt)
            yield Watched(
                seen=seen,
                task=self.task,
                judge=self._scores,
                temporal=self.temporal,
                length=length,
                knows_stillness=self.knows_stillness,
                pool=pool,
                workers=self.workers,
                progress=_advance(bar),
            )

    def timeline(
        self, video: Video, *, rate: float | None = None, window: float | None = None, threshold: float = 0
    ) -> list[Segment]:
        """Segments that cover the video, with no action where the best class is under the `threshold`.

        A model of clips labels windows of so many seconds, by default its clips' length, wherever something moves.
        """
        if not ((window is None or 0 < window < np.inf) and 0 <= threshold <= 1):
            raise ActrecError(
                f"Expected a window of over 0 s and a threshold from 0 to 1, not {window} and {threshold}."
            )
        if window and self.temporal:
            log.warning("This model learnt its timelines from whole recordings, so it takes no window.")
        with self._file(video, rate) as file, self.watching(file, window) as watched:
            return watched.timeline().above(threshold).segments(self.classes)

    def export(
        self,
        timelines: Mapping[StrPath, Sequence[Segment]],
        folder: StrPath,
        *,
        formats: Collection[str] = USUAL_FORMATS,
        bin_seconds: float = BIN_SECONDS,
        rate: float | None = None,
    ) -> None:
        """Write videos' timelines in some of the `formats` tables, boris, elan, subtitles and video."""
        videos = {VideoFile(Path(path).expanduser().resolve(), rate=rate): own for path, own in timelines.items()}
        Export(Path(folder).expanduser(), list(videos), self.task, formats, bin_seconds).write(videos)

    def save(self, folder: StrPath) -> None:
        write_model(Path(folder).expanduser(), {each.name: getattr(self, each.name) for each in fields(self)})

    @classmethod
    def load(
        cls,
        folder: StrPath,
        *,
        device: str | torch.device = "cpu",
        workers: int | None = None,
        trust: Iterable[Trusted] = (),
        transforms: Iterable[type[Transform]] = (),
        features: Features | None = None,
    ) -> "Recognizer":
        """Open a model's folder, or the run's that holds it. It is data only, and nothing in it is executed.

        A model with parts of your own needs their classes or modules in `trust`, or their classes as `transforms`.
        `features` replace the first branch's.
        """
        if workers is not None and workers < 1:
            raise ActrecError(f"workers is {workers}. Expected at least 1.")
        parts = read_model(
            model_folder(Path(folder).expanduser()), choose_device(device), [*trust, *transforms], features
        )
        return cls(**parts, workers=workers or available_cores())
