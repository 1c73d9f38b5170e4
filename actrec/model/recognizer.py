"""What users do with a trained model."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import fields
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch

from actrec.core.errors import ActrecError, VideoError
from actrec.core.hardware import available_cores, choose_device
from actrec.core.scratch import temporary_folder
from actrec.features.base import Features
from actrec.features.transforms import Transform
from actrec.model.answers import Prediction, Scored
from actrec.model.batches import for_each, share_bar
from actrec.model.described import DescribedVideo, Progress
from actrec.model.files import Trusted, model_folder, read_model, write_model
from actrec.model.live.changes import Change
from actrec.model.live.following import follow
from actrec.model.parts import Model
from actrec.model.places import Places
from actrec.model.ranking import Ranked, ranked, sketch
from actrec.temporal.exports.folder import BIN_SECONDS, USUAL_FORMATS, Export
from actrec.temporal.timeline import Segment
from actrec.video.arrays import Video, as_file
from actrec.video.file import VideoFile
from actrec.video.live import shots_of
from actrec.video.paths import files_in, is_frame_folder
from actrec.video.reader import rate_note
from actrec.video.regions import RegionLike, Regions
from actrec.video.writer import RATE

log = logging.getLogger(__name__)

StrPath = str | PathLike[str]
Paths = StrPath | Iterable[StrPath]


def checked_workers(workers: int | None) -> int:
    if workers is not None and workers < 1:
        raise ActrecError(f"workers is {workers}. Expected at least 1.")
    return workers or available_cores()


class Recognizer(Model):
    """A trained model, with all that it needs to label videos and streams."""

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

    def _of_one[T](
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

    def _for_all[T](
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
    ) -> Iterator[Change]:
        """A `Change` whenever the label does, and a last one at the end, for RGB frames at the model's or this `rate`.

        Every frame is used, and taken only when it is needed.
        """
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
    ) -> Recognizer:
        """Open a model's folder, or the run's that holds it. It is data only, and nothing in it is executed.

        A model with parts of your own needs their classes or modules in `trust`, or their classes as `transforms`.
        `features` replace the first branch's.
        """
        workers = checked_workers(workers)
        parts = read_model(
            model_folder(Path(folder).expanduser()), choose_device(device), [*trust, *transforms], features
        )
        return cls(**parts, workers=workers, refuse=refuse)
