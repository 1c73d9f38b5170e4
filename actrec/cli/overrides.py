"""From arguments as people type them to Hydra's overrides."""

import os
import re
from pathlib import Path

from hydra.core.override_parser.types import Quote, QuotedString

from actrec.core.errors import ActrecError
from actrec.lightning.options import CLASSIFIERS_OWN
from actrec.video.paths import is_table

_PATH_KEYS = (
    *("dataset.root", "dataset.videos", "output_dir", "cache_dir"),
    *("boxes_dir", "descriptions", "transfer.model", "features.weights"),
)
_TAKE_VALUES = (
    *("--cfg", "-c", "--package", "-p", "--info", "-i", "--experimental-rerun"),
    *("--config-path", "-cp", "--config-name", "-cn", "--config-dir", "-cd"),
)


def _exists(text: str) -> bool:
    return os.path.exists(os.path.expanduser(text))  # noqa: PTH110, PTH111 (unlike Path's, these never raise)


def _quoted(key: str, value: str) -> str:
    return f"{key}={QuotedString(value, Quote.single).with_quotes()}"


def _is_data(argument: str, previous: str) -> bool:
    if previous in _TAKE_VALUES:
        return False
    return _exists(argument) or not ("=" in argument or re.match(r"-|~\w", argument))


def for_hydra(command: str, arguments: list[str]) -> list[str]:
    """A bare path is the data: a folder or a table. Paths are quoted, but a multirun's lists are left to Hydra."""
    multirun = {"-m", "--multirun"} & set(arguments)
    if multirun and command == "check":
        raise ActrecError("check takes one configuration, not a multirun.")
    data = [
        argument
        for previous, argument in zip(["", *arguments], arguments, strict=False)
        if _is_data(argument, previous)
    ]
    keys = {argument.partition("=")[0] for argument in arguments if argument not in data}
    if len(data) > 1 or (data and "dataset.root" in keys):
        raise ActrecError(f"Expected one folder or table, and settings as key=value, but got: {' and '.join(data)}")
    overrides = sorted(multirun)  # first, since Hydra takes no option between its overrides
    for previous, argument in zip(["", *arguments], arguments, strict=False):
        key, _, value = argument.partition("=")
        if argument in multirun:
            continue
        if _is_data(argument, previous):
            kind = [] if "dataset" in keys else [f"dataset={'table' if is_table(Path(argument)) else 'folder'}"]
            overrides += [*kind, _quoted("dataset.root", argument)]
        elif re.sub(r"^fuse\.\w+\.", "", key) in _PATH_KEYS:
            hydras = value == "null" or value.startswith(("'", '"')) or (multirun and "," in value)
            overrides.append(argument if hydras and not _exists(value) else _quoted(key, value))
        else:  # Lightning has too many arguments for a config to list
            is_new = key.startswith("trainer.") and key.removeprefix("trainer.") not in CLASSIFIERS_OWN
            overrides.append("++" * is_new + argument)
    return overrides
