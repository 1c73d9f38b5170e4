"""A trained model with all that it needs to label a video."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field, fields
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from actrec.cache.row_format import Precision
from actrec.classifiers.base import Classifier
from actrec.classifiers.familiarity import Familiarity
from actrec.core.errors import ActrecError, VideoError
from actrec.core.hardware import available_cores, choose_device
from actrec.core.scratch import temporary_folder
from actrec.core.task import NO_ACTION, UNLIKE, Task
from actrec.core.threads import single_threaded_pool
from actrec.features.base import Features
from actrec.features.outline import OUTLINE, RECORDING_WINDOW
from actrec.features.transforms import Transform
from actrec.model.answers import Prediction, Scored
from actrec.model.batches import for_each, share_bar
from actrec.model.branch import Branch
from actrec.model.described import NO_MOTION, DescribedVideo, Progress, described
from actrec.model.files import Trusted, model_folder, read_model, write_model
from actrec.model.judge import Judge
from actrec.model.places import Places
from actrec.model.ranking import Ranked, ranked, sketch
from actrec.model.timelines import Temporal, Watched
from actrec.temporal.exports.folder import BIN_SECONDS, USUAL_FORMATS, Export
from actrec.temporal.timeline import Segment
from actrec.video.arrays import Video, as_file
from actrec.video.file import VideoFile
from actrec.video.live import shots_of
from actrec.video.paths import files_in, is_frame_folder
from actrec.video.reader import MAX_SHORT_SIDE, VideoReader, inspect, rate_note
from actrec.video.regions import RegionLike, Regions
from actrec.video.writer import RATE

if TYPE_CHECKING:
    from actrec.model.live.changes import Change

log = logging.getLogger(__name__)

MIN_WINDOW_SECONDS, MAX_WINDOW_SECONDS = 1, 10

T = TypeVar("T")
StrPath = str | PathLike[str]
Paths = StrPath | Iterable[StrPath]


@dataclass(frozen=True, kw_only=True)
class Recognizer:
    """A trained model.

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

    def _notice_rate(self, file: VideoFile) -> bool:
        """Say so, and return True, if the video's rate has to be assumed."""
        with suppress(VideoError):
            for note in rate_note({file: file.whole}, self.reader):
                log.warning(note)
                return True
        return False

    @contextmanager
    def _files(
        self, video: Video, rate: float | None, regions: Regions | None, **how: Any
    ) -> Iterator[list[VideoFile]]:
        """One for each region."""
        with temporary_folder() as folder:
            path = as_file(video, (self.reader.rate or RATE) if rate is None else rate, folder / "frames")
            if path.is_dir() and not is_frame_folder(path):
                raise ActrecError(f"{path} is a folder, and not one of frames. Use predict_all for folders and lists.")
            self._notice_rate(file := VideoFile(path, rate=rate, **how))
            try:
                yield self.places.files(file, regions)
            except VideoError as error:
                raise VideoError(f"{path}: {error}") from error

    @contextmanager
    def _seen(self, files: Sequence[VideoFile]) -> Iterator[list[DescribedVideo]]:
        with share_bar(1, "Predicting") as advance, self._described(files, self.workers, advance) as every:
            yield every

    def _of_one(
        self, work: Callable[[DescribedVideo], T], video: Video, rate: float | None, region: Any, **how: Any
    ) -> T:
        regions = None if region is None else [region]
        with (
            self._files(video, rate, regions, **how) as files,
            self._seen([Places.only(files, "predict_regions")]) as every,
        ):
            return work(every[0])

    def predict(
        self,
        video: Video,
        *,
        rate: float | None = None,
        frames: range | None = None,
        boxes: StrPath | None = None,
        region: RegionLike | None = None,
    ) -> Prediction:
        """Label one video: a file, a folder of frames, or (frames, height, width, 3) uint8 RGB.

        `rate` is its true number of frames a second: by default the file's own, or else the model's. `frames` takes a
        part of it, counted from 0, and `region` a rectangle. `boxes` is a .bb file of where the people are.
        """
        return self._of_one(self._prediction, video, rate, region, span=frames, boxes=Path(boxes) if boxes else None)

    def predict_regions(
        self, video: Video, regions: Regions | None = None, *, rate: float | None = None
    ) -> dict[str, Prediction]:
        """Each region's prediction by its name, from one decoding. By default they are those of the training."""
        with self._files(video, rate, regions) as files, self._seen(files) as every:
            return {Places.name(seen.file): self._prediction(seen) for seen in every}

    def embed(
        self, video: Video, *, rate: float | None = None, frames: range | None = None, region: RegionLike | None = None
    ) -> np.ndarray:
        """The vector that the classifier reads, as float32. The arguments are those of `predict`."""
        return self._of_one(self._vector, video, rate, region, span=frames).cpu().numpy()

    def _for_all(
        self, files: Iterable[VideoFile], work: Callable[[DescribedVideo], T], regions: Regions | None
    ) -> Iterator[tuple[VideoFile, T | VideoError]]:
        """Each region of each file, in order."""

        def of_file(file: VideoFile, workers: int, progress: Progress) -> list[tuple[VideoFile, T]]:
            with self._described(self.places.files(file, regions), workers, progress) as every:
                return [(seen.file, work(seen)) for seen in every]

        listed, noticed = list(files), False
        for file, found in zip(listed, for_each(listed, of_file, self.workers), strict=True):
            noticed = noticed or self._notice_rate(file)
            yield from [(file, found)] if isinstance(found, VideoError) else found

    def files(self, places: Paths) -> list[Path]:
        """These files, and those that the model can read at any depth in these folders."""
        listed = [places] if isinstance(places, str | PathLike) else places
        return files_in([Path(place).expanduser() for place in listed], self.branches[0].features.base.suffixes)

    def predict_all(
        self, places: Paths, *, rate: float | None = None, regions: Regions | None = None
    ) -> Iterator[tuple[Path, Prediction | VideoError]]:
        """Each video in these files and folders, with a prediction for each region, or with why it cannot be read."""
        files = (VideoFile(path, rate=rate) for path in self.files(places))
        return ((file.path, found) for file, found in self._for_all(files, self._prediction, regions))

    def embed_all(self, places: Paths, *, rate: float | None = None) -> Iterator[tuple[Path, np.ndarray | VideoError]]:
        """As `predict_all`, but with each video's vector."""
        files = (
            Places.only(self.places.files(VideoFile(path, rate=rate), None), "embed(region=)")
            for path in self.files(places)
        )
        return (
            (file.path, found) for file, found in self._for_all(files, lambda x: self._vector(x).cpu().numpy(), None)
        )

    def score_all(self, files: Sequence[VideoFile]) -> Iterator[Scored | VideoError]:
        """Each as it is, with its own region or none."""
        return (found for _, found in self._for_all(files, self._scored, ()))

    def rank(self, places: Paths, *, rate: float | None = None, regions: Regions | None = None) -> list[Ranked]:
        """As `predict_all`, but first those whose labels would teach the model most, and last the unreadable."""

        def work(seen: DescribedVideo) -> tuple[Prediction, float, np.ndarray]:
            scored = Scored(self.judge.vector(vector := self._vector(seen)), self._doubt(seen))
            return self._prediction(seen, scored), scored.judgement.familiarity, sketch(vector)

        files = (VideoFile(path, rate=rate) for path in self.files(places))
        return ranked([(file.path, found) for file, found in self._for_all(files, work, regions)], self.multi_label)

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

    def _timelines(self, files: Sequence[VideoFile], window: float | None, threshold: float) -> list[list[Segment]]:
        if not 0 <= threshold <= 1:
            raise ActrecError(f"Expected a threshold from 0 to 1, not {threshold}.")
        with self.watching(files, window) as every:
            return [each.timeline().above(threshold).segments(self.classes, each.seen.file.region) for each in every]

    def timeline(
        self,
        video: Video,
        *,
        rate: float | None = None,
        window: float | None = None,
        threshold: float = 0,
        region: RegionLike | None = None,
    ) -> list[Segment]:
        """Segments that cover the video, with no action where the best class is under the `threshold`.

        A model of clips labels windows of so many seconds, by default its clips' length, wherever something moves.
        """
        with self._files(video, rate, None if region is None else [region]) as files:
            return self._timelines([Places.only(files, "timelines")], window, threshold)[0]

    def timelines(
        self,
        video: Video,
        regions: Regions | None = None,
        *,
        rate: float | None = None,
        window: float | None = None,
        threshold: float = 0,
    ) -> dict[str, list[Segment]]:
        """Each region's timeline by its name, from one decoding. By default they are those of the training."""
        with self._files(video, rate, regions) as files:
            return dict(zip(map(Places.name, files), self._timelines(files, window, threshold), strict=True))

    def export(
        self,
        timelines: Mapping[StrPath, Sequence[Segment] | Mapping[str, Sequence[Segment]]],
        folder: StrPath,
        *,
        formats: Collection[str] = USUAL_FORMATS,
        bin_seconds: float = BIN_SECONDS,
        rate: float | None = None,
    ) -> None:
        """Write videos' timelines, or their regions', as some of: tables, boris, elan, subtitles and video."""
        videos = {
            VideoFile(Path(path).expanduser().resolve(), rate=rate, region=segments[0].region): segments
            for path, own in timelines.items()
            for segments in (own.values() if isinstance(own, Mapping) else [own])
        }
        Export(Path(folder).expanduser(), list(videos), self.task, formats, bin_seconds).write(videos)

    def stream(
        self,
        frames: Iterable[Any],
        *,
        rate: float | None = None,
        regions: Regions | None = None,
        window: float | None = None,
    ) -> Iterator["Change"]:
        """A `Change` whenever the label does, and a last one at the end, for RGB frames at the model's or this `rate`.

        Every frame is used, and taken only when it is needed.
        """
        from actrec.model.live.following import follow  # noqa: PLC0415 (that module imports this one)

        return follow(self, shots_of(frames, rate or self.reader.rate or RATE), regions=regions, window=window)

    def save(self, folder: StrPath) -> None:
        write_model(Path(folder).expanduser(), {each.name: getattr(self, each.name) for each in fields(self)})

    @classmethod
    def load(
        cls,
        folder: StrPath,
        *,
        device: str | torch.device = "cpu",
        workers: int | None = None,
        refuse: bool = True,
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
        return cls(**parts, workers=workers or available_cores(), refuse=refuse)
