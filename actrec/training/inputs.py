"""The settings that decide a run's videos and descriptors, and the first steps that follow from them.

They are all that `actrec extract` needs, so for trajectories nothing here imports torch.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

from pydantic import BaseModel, Field, PositiveFloat, PositiveInt

from actrec.cache.row_format import Precision
from actrec.cache.store import Cache
from actrec.core.errors import ActrecError
from actrec.core.hardware import DeviceName, available_cores, choose_device
from actrec.core.settings import STRICT, Seed
from actrec.datasets.base import Dataset, Source
from actrec.datasets.checked import CheckedVideos
from actrec.datasets.table import Table
from actrec.datasets.variations import with_boxes, with_few_training_videos
from actrec.evaluation.results import MAIN
from actrec.extraction.workers import Workers
from actrec.features.base import BatchExtractor, Features
from actrec.features.dafs import DAFS
from actrec.features.outline import OUTLINE
from actrec.training.extraction import Extraction
from actrec.video.reader import Decoder, VideoReader
lazy from actrec.training.tuned_extraction import TunedExtraction
lazy from actrec.training.unkept_extraction import UnkeptExtraction

OUTLINE_NAME = "(outline)"


class Fused(NamedTuple):
    """A further branch."""

    features: Features
    encoder: Any = None


class InputSettings(BaseModel):
    """docs/usage.md explains each."""

    model_config = STRICT
    of_clips: ClassVar[tuple[str, ...]] = ("train_per_class", "boxes_dir")

    features: Features = DAFS()
    fuse: dict[str, Fused] = Field(default_factory=dict)
    cache_dir: Path = Path("cache")
    cache_precision: Precision = "auto"
    cache_descriptors: bool | Literal["auto"] = "auto"
    boxes_dir: Path | None = None
    train_per_class: PositiveInt | None = None
    decoder: Decoder = "pyav"
    rate: PositiveFloat | None = None
    regions: Any = None
    workers: PositiveInt | None = None
    seed: Seed = 0
    device: DeviceName = "auto"

    @property
    def n_workers(self) -> int:
        return self.workers or available_cores()

    def loaded_features(self, gpu: int = 0) -> dict[str, Features]:
        """Of each branch, with backbones' weights read and checked. `gpu` is the one that `device="auto"` takes."""
        if MAIN in self.fuse:
            raise ActrecError(f"fuse.{MAIN}: that is the name of the first branch. Give another.")
        features = {MAIN: self.features} | {name: branch.features for name, branch in self.fuse.items()}
        if self.fuse and not all(each.base.reads_video for each in features.values()):
            raise ActrecError("Fusion needs videos, and some of these features come from files of descriptors.")
        return {
            name: each.loaded(device=choose_device(self.device, gpu=gpu)) if isinstance(each, BatchExtractor) else each
            for name, each in features.items()
        }

    def reason_to_cut(self) -> str | None:
        """A setting that works only on clips."""
        given = (name for name in self.of_clips if getattr(self, name))
        return next(given, None if self.cache_descriptors else "cache_descriptors=false")

    def _dataset(self, source: Source, suffixes: tuple[str, ...], *, scored: bool, cut_for: str | None) -> Dataset:
        reason = cut_for or self.reason_to_cut()
        if is_cut := bool(reason) and isinstance(source, Table) and not source.cut:
            source = replace(source, cut=True)
        dataset = (source.read if scored else source.read_unsplit)(suffixes)
        if is_cut and any(clip.span for clip in dataset.clips):
            note = f"The segments are cut into clips, and no timeline is learnt, since {reason} works on clips."
            return replace(dataset, notes=[*dataset.notes, note])
        return dataset

    def _extraction(self, videos: CheckedVideos, features: Features, *, processes: bool) -> Extraction:
        """A network's descriptors are always kept: they are smaller than a Fisher vector."""
        cache, workers = Cache(self.cache_dir.expanduser()), Workers(self.n_workers, processes)
        given: Any = videos, features
        if getattr(features, "finetune", False):
            return TunedExtraction(*given, seed=self.seed, cache=cache, precision=self.cache_precision, workers=workers)
        kind = Extraction
        if not self.cache_descriptors and not features.base.from_network:
            kind = UnkeptExtraction
        return kind(*given, cache=cache, precision=self.cache_precision, workers=workers)

    def extractions(
        self,
        source: Source,
        features: dict[str, Features],
        *,
        scored: bool = True,
        processes: bool = False,
        cut_for: str | None = None,
    ) -> dict[str, Extraction]:
        """Reading the data set is the first real work. Unless it is `scored`, only its training videos are taken.

        Recordings get one more extraction, their outline, unless there is something that they must be `cut_for`.
        """
        base = features[MAIN].base
        if self.boxes_dir and not base.reads_video:
            raise ActrecError("boxes_dir acts on extraction from videos, and these features come from files.")
        try:
            reader = VideoReader(decoder=self.decoder)
        except ValueError as error:
            raise ActrecError("decord is not installed (it has wheels for x86-64 Linux and Windows).") from error
        dataset = self._dataset(source, base.suffixes, scored=scored, cut_for=cut_for)
        if self.train_per_class:
            dataset = with_few_training_videos(dataset, self.train_per_class, seed=self.seed)
        if self.boxes_dir:
            dataset = with_boxes(dataset, self.boxes_dir.expanduser())
        features = features | {MAIN: features[MAIN].suited_to(clip.path for clip in dataset.training_sets[0])}
        videos = CheckedVideos(dataset, features[MAIN].base, reader)
        features |= {OUTLINE_NAME: OUTLINE} if dataset.recordings else {}
        return {name: self._extraction(videos, each, processes=processes) for name, each in features.items()}
