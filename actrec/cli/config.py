"""From a composed Hydra config to checked objects."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, TypeVar, cast

from hydra.errors import InstantiationException
from hydra.utils import instantiate
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import BaseModel, Field, PositiveInt, ValidationError

from actrec.cache.descriptor_file import Precision
from actrec.cache.store import Cache
from actrec.corpus import Corpus
from actrec.datasets.base import Source
from actrec.datasets.variations import with_boxes, with_few_training_videos
from actrec.errors import ActrecError
from actrec.features.base import Features
from actrec.video.reader import Decoder, VideoReader

GROUPS = ("dataset", "features", "encoder", "classifier", "trainer", "logger", "transfer")
TRAINER_KEYS = ("max_epochs", "precision")

T = TypeVar("T")


class RunSettings(BaseModel, extra="forbid"):
    """The top-level keys of conf/config.yaml."""

    output_dir: Path
    cache_dir: Path
    cache_precision: Precision
    cache_descriptors: bool
    boxes_dir: Path | None
    train_per_class: PositiveInt | None
    decoder: Decoder
    workers: PositiveInt | None
    seed: Annotated[int, Field(ge=0, lt=2**32)]
    device: Annotated[str, Field(pattern=r"^(auto|cpu|cuda(:\d+)?)$")]

    @property
    def n_workers(self) -> int:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return self.workers or cores or 1


def _faults(prefix: str, error: ValidationError) -> list[str]:
    faults: dict[str, list[str]] = {}
    for fault in error.errors():
        key = prefix + str(fault["loc"][0]) if fault["loc"] else prefix.rstrip(".")
        unknown = fault["type"] in {"unexpected_keyword_argument", "extra_forbidden"}
        heading = f"{key}={fault['input']}" if fault["loc"] else key
        faults.setdefault(heading, []).append("no such setting" if unknown else fault["msg"])
    return [f"{heading}: {'; or '.join(messages)}" for heading, messages in faults.items()]


class Builder:
    """Builds the parts of a config, and collects their faults so that `check` can report them together."""

    def __init__(self, config: DictConfig) -> None:
        try:
            self.settings = cast(dict[str, Any], OmegaConf.to_container(config, resolve=True, throw_on_missing=True))
        except OmegaConfBaseException as error:
            raise ActrecError(f"Invalid settings: {error}") from error
        self._faults: list[str] = []
        with self._collecting(""):
            self.run = RunSettings(**{key: value for key, value in self.settings.items() if key not in GROUPS})
            self._reader = VideoReader(decoder=self.run.decoder)
        self._config = config
        self._faults += [f"trainer.{key}: no such setting" for key in config.trainer if key not in TRAINER_KEYS]

    @contextmanager
    def _collecting(self, prefix: str) -> Iterator[None]:
        try:
            yield
        except ValidationError as error:
            self._faults += _faults(prefix, error)
        except InstantiationException as error:
            cause = error.__cause__
            if isinstance(cause, ActrecError | OSError):
                raise cause from None
            self._faults += _faults(prefix, cause) if isinstance(cause, ValidationError) else [str(error)]

    def build(self, group: str) -> Any:
        with self._collecting(f"{group}."):
            return instantiate(self._config[group], _convert_="all")

    def make(self, group: str, kind: Callable[..., T], **arguments: object) -> T | None:
        """For a group whose object needs more than its settings."""
        with self._collecting(f"{group}."):
            return kind(**self.settings[group], **arguments)
        return None

    def check(self) -> None:
        if self._faults:
            raise ActrecError("Invalid settings:\n" + "\n".join(f"  {fault}" for fault in self._faults))

    def corpus(self, source: Source, features: Features, kind: type[Corpus] = Corpus) -> Corpus:
        """Build this last: reading a data set is the first real work."""
        self.check()
        dataset = source.read(features.base.suffixes)
        if self.run.train_per_class:
            dataset = with_few_training_videos(dataset, self.run.train_per_class, seed=self.run.seed)
        if self.run.boxes_dir:
            if not features.base.reads_video:
                raise ActrecError("boxes_dir acts on extraction from videos, and these features come from files.")
            dataset = with_boxes(dataset, self.run.boxes_dir.expanduser())
        cache = Cache(self.run.cache_dir.expanduser())
        return kind(dataset, features, cache=cache, reader=self._reader, precision=self.run.cache_precision)
