"""A sweep's configurations, as plain data that every one of its jobs can read."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from actrec.core.atomic import atomic_path
from actrec.core.ownership import PRIVATE, OutputFolder
from actrec.lightning.options import CLASSIFIERS_OWN

FILE_NAME = f"{PRIVATE}/plan.json"
AFTER_THE_VECTORS = ("classifier", "logger")
BEFORE_THE_FOLDS = ("dataset", "train_per_class", "seed")


class Configuration(NamedTuple):
    number: int
    overrides: list[str]
    settings: dict[str, Any]

    @property
    def trainer_arguments(self) -> dict[str, Any]:
        return {name: value for name, value in self.settings["trainer"].items() if name not in CLASSIFIERS_OWN}

    @property
    def given(self) -> dict[str, str]:
        pairs = (override.partition("=") for override in self.overrides)
        return {key.lstrip("+"): value.strip("'") for key, _, value in pairs}


def _text(settings: Mapping[str, Any], keys: Iterable[str]) -> str:
    return json.dumps({key: settings[key] for key in keys}, sort_keys=True)


@dataclass(frozen=True)
class Plan:
    folder: Path
    configurations: Sequence[Configuration]

    def save(self) -> None:
        with atomic_path(self.folder / FILE_NAME) as partial:
            partial.write_text(json.dumps(self.configurations))

    @classmethod
    def load(cls, folder: Path) -> Plan:
        return cls(folder, [Configuration(*each) for each in json.loads((folder / FILE_NAME).read_bytes())])

    @cached_property
    def vector_groups(self) -> list[list[Configuration]]:
        """The configurations, grouped by the vectors that their classifiers read."""
        groups: dict[str, list[Configuration]] = {}
        for each in self.configurations:
            shared = each.settings | {"trainer": each.trainer_arguments}
            groups.setdefault(_text(shared, shared.keys() - AFTER_THE_VECTORS), []).append(each)
        return list(groups.values())

    @cached_property
    def _varied_keys(self) -> list[str]:
        given = [each.given for each in self.configurations]
        return [key for key in given[0] if len({each[key] for each in given}) > 1]

    def varied(self, configuration: Configuration) -> dict[str, str]:
        return {key: configuration.given[key] for key in self._varied_keys}

    @cached_property
    def contests(self) -> list[str]:
        """Configurations compete only if they are validated on the same videos."""
        return list(dict.fromkeys(_text(each.settings, BEFORE_THE_FOLDS) for each in self.configurations))

    def contest(self, configuration: Configuration) -> int:
        return self.contests.index(_text(configuration.settings, BEFORE_THE_FOLDS))

    def output(self, inputs: Sequence[Path] = ()) -> OutputFolder:
        return OutputFolder(self.folder, "sweep", tuple(inputs))

    def output_of(self, number: int) -> OutputFolder:
        return OutputFolder(self.folder / str(number), "sweep's configuration")

    def winner_folder(self, contest: int) -> Path:
        """Within the sweep's."""
        return Path(f"dataset{contest + 1}") if len(self.contests) > 1 else Path()

    def check_folders(self, vector_group: Sequence[Configuration], inputs: Sequence[Path]) -> None:
        self.output(inputs).check(self.winner_folder(self.contest(vector_group[0])))
        for each in vector_group:
            self.output_of(each.number).check()

    def shared_settings(self) -> dict[str, str]:
        return {key: value for key, value in self.configurations[0].given.items() if key not in self._varied_keys}
