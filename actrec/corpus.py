"""A data set's videos, checked and extracted. This is all of `extract.py`, and the first step of `train.py`."""

from collections.abc import Mapping, Sequence

from tqdm import tqdm

from actrec.cache.descriptor_file import Precision
from actrec.cache.descriptors import DescriptorStore
from actrec.cache.extraction import extract_missing
from actrec.cache.store import Cache
from actrec.datasets.base import Clip, Dataset
from actrec.errors import ActrecError, VideoError, first_few
from actrec.features.base import Features
from actrec.video.decoders import VideoInfo
from actrec.video.file import VideoFile
from actrec.video.reader import VideoReader

TOLERATED_SHARE = 0.05
TOLERATED_FILES = 3


class Corpus:
    """Probes every video on construction. `skipped` holds the cause for each that cannot be read."""

    def __init__(
        self, dataset: Dataset, features: Features, *, cache: Cache, reader: VideoReader, precision: Precision = "uint8"
    ) -> None:
        self.dataset, self.features, self.cache = dataset, features, cache
        self._reader, self._precision = reader, precision
        self.skipped: dict[VideoFile, str] = {}
        self._infos: dict[VideoFile, VideoInfo] = {}
        causes: dict[VideoFile, str] = {}
        for clip in tqdm(dataset.clips, desc="Checking videos", unit="video", delay=2):
            try:
                self._infos[clip] = features.base.inspect(clip)
                _ = clip.digest  # hashed now, under the progress bar
            except VideoError as error:
                causes[clip] = str(error)
        self._skip(causes)

    def _skip(self, causes: Mapping[VideoFile, str]) -> None:
        self.skipped.update(causes)
        total = len(self.dataset.clips)
        if len(self.skipped) > max(TOLERATED_FILES, TOLERATED_SHARE * total):
            lines = first_few(self.skipped_lines(), limit=20)
            raise ActrecError(f"{len(self.skipped)} of {total} videos cannot be read. Replace or remove them:\n{lines}")

    def skipped_lines(self) -> list[str]:
        return [f"{video.name}: {cause}" for video, cause in self.skipped.items()]

    def readable(self, clips: Sequence[Clip]) -> list[Clip]:
        return [clip for clip in clips if clip not in self.skipped]

    def store(self, train: Sequence[Clip]) -> DescriptorStore:
        """The descriptors for a model trained on `train`, whose clips alone decide the working size and rate."""
        reader = self._reader
        if not self.dataset.published and self.features.base.reads_video:
            if not (infos := [self._infos[clip] for clip in train if clip in self._infos]):
                raise ActrecError(f"No training video can be read:\n{first_few(self.skipped_lines())}")
            reader = reader.fitted_to(infos)
        return DescriptorStore(self.cache, self.features, reader, self._precision)

    def model_reader(self, store: DescriptorStore) -> VideoReader:
        """How a saved model reads: as `store` does, but a published set's model must also expect phone videos."""
        bounded = self.dataset.published and self.features.base.reads_video
        return store.reader.bounded_by(list(self._infos.values())) if bounded else store.reader

    def _readable_infos(self) -> dict[VideoFile, VideoInfo]:
        return {video: info for video, info in self._infos.items() if video not in self.skipped}

    def extract(self, *, workers: int, reserve: int = 0) -> None:
        """Fill the cache for every model that training on this data set will fit."""
        for store in {store.key: store for store in map(self.store, self.dataset.training_sets)}.values():
            self._skip(extract_missing(store, self._readable_infos(), workers=workers, reserve=reserve))

    def descriptor_counts(self) -> dict[Clip, int]:
        """The number of descriptors of each readable clip, once extracted."""
        store = self.store(self.dataset.splits[0].train)
        return {clip: store.count(clip) for clip in self.readable(self.dataset.clips)}

    def motionless(self) -> list[Clip]:
        return [clip for clip, count in self.descriptor_counts().items() if not count]
