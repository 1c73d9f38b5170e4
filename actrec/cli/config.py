"""From a composed Hydra config to the objects and settings that the Python interface takes."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, reduce
from typing import Any, cast

from hydra.errors import InstantiationException
from hydra.utils import instantiate
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import BaseModel, PositiveInt, ValidationError

from actrec.core.errors import ActrecError, first_few
from actrec.core.settings import faults_of
from actrec.lightning.options import CLASSIFIERS_OWN
from actrec.training.extraction import Extraction
from actrec.training.inputs import InputSettings
lazy from actrec.api import Settings, build
lazy from actrec.classifiers.estimator import as_classifier
lazy from actrec.training.experiment import Experiment

OF_TRAINING = (
    "encoder",
    "classifier",
    "temporal",
    "trainer",
    "logger",
    "transfer",
    "end_to_end",
    "output_dir",
    "descriptions",
    "learning_curve",
)


def resolved(config: DictConfig) -> dict[str, Any]:
    try:
        return cast(dict[str, Any], OmegaConf.to_container(config, resolve=True, throw_on_missing=True))
    except OmegaConfBaseException as error:
        raise ActrecError(f"Invalid settings: {error}") from error


class CommandSettings(BaseModel):
    """The keys of conf/config.yaml that only the command line has."""

    codebook_words: PositiveInt
    shards: PositiveInt | None


class Builder:
    """Builds the parts of a config, and collects their faults so that `check` can report them together."""

    def __init__(self, config: DictConfig | dict[str, Any], *, gpu: int = 0) -> None:
        """`gpu` is the one that `device=auto` takes, counted round those that there are."""
        self.config, self._gpu = resolved(config) if isinstance(config, DictConfig) else config, gpu
        self._faults: list[str] = []
        with self._collecting(""):
            self.command = CommandSettings(**self.config)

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

    def build(self, key: str) -> Any:
        """The value at this key, with each `_target_` in it made an object. None if that fails."""
        value = reduce(dict.__getitem__, key.split("."), self.config)
        if re.search(r"_target_': '(?!actrec\.)", str(value)) and os.curdir not in sys.path:
            sys.path.append(os.curdir)  # a user's module, which train.py would find here too
        with self._collecting(f"{key}."):
            return instantiate(value, _convert_="all") if "_target_" in str(value) else value

    def _fused(self, parts: tuple[str, ...]) -> Iterator[tuple[str, list[Any]]]:
        for name, branch in self.config["fuse"].items():
            if not (isinstance(branch, dict) and branch.keys() == {"features", "encoder"}):
                self._faults.append(
                    f"fuse.{name}: expected +features@fuse.NAME.features and +encoder@fuse.NAME.encoder"
                )
            elif None not in (built := [self.build(f"fuse.{name}.{part}") for part in parts]):
                yield name, built

    def _settings[S: InputSettings](self, kind: type[S], without: tuple[str, ...]) -> S:
        """Of use only once `check` has passed."""
        keys = self.config.keys() - {*CommandSettings.model_fields, "dataset", "fuse", *without}
        given = {key: value for key in sorted(keys) if (value := self.build(key)) is not None}
        given["fuse"] = dict(self._fused(tuple(part for part in ("features", "encoder") if part not in without)))
        if "transfer" in given and not any(given["transfer"].values()):
            del given["transfer"]
        if "trainer" in given:  # the classifiers' configs refer to these two
            given["trainer"] = {key: x for key, x in given["trainer"].items() if key not in CLASSIFIERS_OWN}
        with self._collecting(""):
            return kind(**given)
        return kind()

    @cached_property
    def source(self) -> Any:
        return self.build("dataset")

    @cached_property
    def input_settings(self) -> InputSettings:
        return self._settings(InputSettings, OF_TRAINING)

    @cached_property
    def settings(self) -> Settings:
        return self._settings(Settings, ())

    def classifier(self) -> Any:
        """Alone, which is quicker than all the settings."""
        return as_classifier(self.build("classifier"))

    def check_device(self, name: object) -> None:
        """Only its spelling."""
        with self._collecting(""):
            InputSettings(device=name)  # type: ignore[arg-type]

    def check(self, *others: Builder) -> None:
        if faults := dict.fromkeys(fault for builder in (self, *others) for fault in builder._faults):
            raise ActrecError(f"Invalid settings:\n{first_few(list(faults), limit=20)}")

    def extractions(self) -> dict[str, Extraction]:
        source, settings = self.source, self.input_settings
        self.check()
        return settings.extractions(source, settings.loaded_features(self._gpu), processes=True)

    def experiment(self, *, cut_for: str | None = None) -> Experiment:
        source, settings = self.source, self.settings
        self.check()
        return build(source, settings, processes=True, gpu=self._gpu, cut_for=cut_for)
