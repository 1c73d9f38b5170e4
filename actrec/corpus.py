"""A data set's videos, checked before any work."""

from collections.abc import Mapping, Sequence

from tqdm import tqdm

from actrec.datasets.base import Clip, Dataset
from actrec.errors import ActrecError, VideoError, first_few
from actrec.features.base import Extractor
from actrec.video.decoders import VideoInfo
from actrec.video.file import VideoFile
from actrec.video.reader import VideoReader

TOLERATED_SHARE = 0.05
TOLERATED_FILES = 3


class Corpus:
    """Probes every video on construction. `skipped` holds the cause for each that cannot be read."""

    def __init__(self, dataset: Dataset, extractor: Extractor, reader: VideoReader) -> None:
        self.dataset, self._reader, self._are_videos = dataset, reader, extractor.reads_video
        self.skipped: dict[VideoFile, str] = {}
        self.infos: dict[VideoFile, VideoInfo] = {}
        causes: dict[VideoFile, str] = {}
        for clip in tqdm(dataset.clips, desc="Checking videos", unit="video", delay=2):
            try:
                self.infos[clip] = extractor.inspect(clip)
                _ = clip.digest  # hashed now, under the progress bar
            except VideoError as error:
                causes[clip] = str(error)
        self.skip(causes)

    def skip(self, causes: Mapping[VideoFile, str]) -> None:
        self.skipped.update(causes)
        total = len(self.dataset.clips)
        if len(self.skipped) > max(TOLERATED_FILES, TOLERATED_SHARE * total):
            lines = first_few(self.skipped_lines(), limit=20)
            raise ActrecError(f"{len(self.skipped)} of {total} videos cannot be read. Replace or remove them:\n{lines}")

    def skipped_lines(self) -> list[str]:
        return [f"{video.name}: {cause}" for video, cause in self.skipped.items()]

    def readable(self, clips: Sequence[Clip]) -> list[Clip]:
        return [clip for clip in clips if clip not in self.skipped]

    def readable_infos(self, clips: Sequence[Clip]) -> dict[VideoFile, VideoInfo]:
        return {clip: self.infos[clip] for clip in self.readable(clips)}

    def reader(self, train: Sequence[Clip]) -> VideoReader:
        """For a model trained on `train`, whose clips alone decide the working size and rate."""
        if self.dataset.published or not self._are_videos:
            return self._reader
        if not (infos := [self.infos[clip] for clip in train if clip in self.infos]):
            raise ActrecError(f"No training video can be read:\n{first_few(self.skipped_lines())}")
        return self._reader.fitted_to(infos)

    def model_reader(self, train: Sequence[Clip]) -> VideoReader:
        """How a saved model reads: as its run did, but a published set's model must also expect phone videos."""
        bounded = self.dataset.published and self._are_videos
        return self._reader.bounded_by(list(self.infos.values())) if bounded else self.reader(train)
