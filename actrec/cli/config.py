"""From a composed Hydra config to checked objects."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

from hydra.errors import InstantiationException
from hydra.utils import instantiate
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import BaseModel, PositiveInt, ValidationError

from actrec.cache.descriptor_file import Precision
from actrec.cache.store import Cache
from actrec.core.errors import ActrecError, first_few
from actrec.core.hardware import DeviceName, available_cores, choose_device
from actrec.core.settings import Seed, faults_of
from actrec.datasets.base import Source
from actrec.datasets.checked import CheckedVideos
from actrec.datasets.variations import with_boxes, with_few_training_videos
from actrec.evaluation.results import MAIN
from actrec.extraction.workers import Workers
from actrec.features.base import BatchExtractor, Features
from actrec.training.extraction import Extraction
from actrec.training.inputs import extraction_for
from actrec.video.reader import Decoder, VideoReader

if TYPE_CHECKING:
    import torch

GROUPS = ("dataset", "features", "encoder", "classifier", "trainer", "logger", "transfer", "fuse")
TRAINER_KEYS = ("max_epochs", "precision")

T = TypeVar("T")


def resolved(config: DictConfig) -> dict[str, Any]:
    try:
        return cast(dict[str, Any], OmegaConf.to_container(config, resolve=True, throw_on_missing=True))
    except OmegaConfBaseException as error:
        raise ActrecError(f"Invalid settings: {error}") from error


class RunSettings(BaseModel, extra="forbid"):
    """The top-level keys of conf/config.yaml."""

    output_dir: Path
    cache_dir: Path
    cache_precision: Precision
    cache_descriptors: bool
    boxes_dir: Path | None
    train_per_class: PositiveInt | None
    codebook_words: PositiveInt
    decoder: Decoder
    workers: PositiveInt | None
    shards: PositiveInt | None
    seed: Seed
    device: DeviceName

    @property
    def n_workers(self) -> int:
        return self.workers or available_cores()


class Builder:
    """Builds the parts of a config, and collects their faults so that `check` can report them together."""

    def __init__(self, config: DictConfig | dict[str, Any], *, gpu: int = 0) -> None:
        """`gpu` is the one that `device=auto` takes, counted round those that there are."""
        self.settings, self._gpu = resolved(config) if isinstance(config, DictConfig) else config, gpu
        self._faults: list[str] = []
        with self._collecting(""):
            self.run = RunSettings(**{key: value for key, value in self.settings.items() if key not in GROUPS})
            self._reader = VideoReader(decoder=self.run.decoder)
        self._faults += [
            f"trainer.{key}: no such setting" for key in self.settings["trainer"] if key not in TRAINER_KEYS
        ]
        self._fused = []
        for name, pair in self.settings["fuse"].items():
            if name != MAIN and isinstance(pair, dict) and pair.keys() == {"features", "encoder"}:
                self._fused.append(name)
            else:
                self._faults.append(
                    f"fuse.{name}: expected +features@fuse.NAME.features and +encoder@fuse.NAME.encoder"
                )

    @contextmanager
    def _collecting(self, prefix: str) -> Iterator[None]:
        try:
            yield
        except ValidationError as error:
            self._faults += faults_of(error, prefix)
        except InstantiationException as error:
            cause = error.__cause__
            if isinstance(cause, ActrecError | OSError):
                raise cause from None
            self._faults += faults_of(cause, prefix) if isinstance(cause, ValidationError) else [str(error)]

    def build(self, group: str) -> Any:
        with self._collecting(f"{group}."):
            return instantiate(reduce(dict.__getitem__, group.split("."), self.settings), _convert_="all")

    def build_each(self, group: str) -> dict[str, Any]:
        """The features, or the encoder, of each branch by its name."""
        return {MAIN: self.build(group)} | {name: self.build(f"fuse.{name}.{group}") for name in self._fused}

    def make(self, group: str, kind: Callable[..., T], **arguments: object) -> T | None:
        """For a group whose object needs more than its settings."""
        with self._collecting(f"{group}."):
            return kind(**self.settings[group], **arguments)
        return None

    def check(self, *others: "Builder") -> None:
        if faults := dict.fromkeys(fault for builder in (self, *others) for fault in builder._faults):
            raise ActrecError(f"Invalid settings:\n{first_few(list(faults), limit=20)}")

    @property
    def device(self) -> "torch.device":
        return choose_device(self.run.device, gpu=self._gpu)

    def loaded(self, features: Mapping[str, Features]) -> dict[str, Features]:
        """With backbones' weights read and checked."""
        self.check()
        if len(features) > 1 and not all(each.base.reads_video for each in features.values()):
            raise ActrecError("Fusion needs videos, and some of these features come from files of descriptors.")
        return {
            name: each.loaded(device=self.device) if isinstance(each, BatchExtractor) else each
            for name, each in features.items()
        }

    def checked_videos(self, source: Source, features: Features) -> CheckedVideos:
        """Build this last: reading a data set is the first real work."""
        self.check()
        dataset = source.read(features.base.suffixes)
        if self.run.train_per_class:
            dataset = with_few_training_videos(dataset, self.run.train_per_class, seed=self.run.seed)
        if self.run.boxes_dir:
            if not features.base.reads_video:
                raise ActrecError("boxes_dir acts on extraction from videos, and these features come from files.")
            dataset = with_boxes(dataset, self.run.boxes_dir.expanduser())
        return CheckedVideos(dataset, features.base, self._reader)

    def extraction(self, checked_videos: CheckedVideos, features: Features) -> Extraction:
        run = self.run
        return extraction_for(
            checked_videos,
            features,
            cache=Cache(run.cache_dir.expanduser()),
            precision=run.cache_precision,
            workers=Workers(run.n_workers, processes=True),
            seed=run.seed,
            keep=run.cache_descriptors,
        )
