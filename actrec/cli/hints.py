"""What to write in place of a setting that Hydra does not know. Hydra itself only says that it does not."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from hydra import compose, initialize_config_dir
from hydra.errors import ConfigCompositionException, HydraException
from omegaconf import DictConfig, OmegaConf

from actrec.core.errors import ActrecError

_UNKNOWN_KEY = re.compile(r"Could not (?:override|delete from config\.) '([\w.]+)'")


def refuse_settings_as_options(arguments: Sequence[str], config_dir: Path) -> None:
    """Such as `--output-dir`, which is how `predict` takes it."""
    for option in (argument.partition("=")[0] for argument in arguments if argument.startswith("--")):
        if (key := option[2:].replace("-", "_")) in OmegaConf.load(config_dir / "config.yaml"):
            raise ActrecError(f"Write {key}=VALUE in place of {option}.")


def _owners(key: str, config_dir: Path) -> list[str]:
    """The choices, such as `classifier=svm_guided`, whose own files have this key."""
    group, _, inner = re.sub(r"^fuse\.\w+\.", "", key).partition(".")
    files = sorted((config_dir / group).glob("*.yaml")) if inner else []
    return [f"{group}={file.stem}" for file in files if inner.partition(".")[0] in OmegaConf.load(file)]


def _neighbours(key: str, overrides: Sequence[str], config_dir: Path) -> tuple[str, list[str]]:
    """The nearest section above the key that exists, and the keys in it."""
    others = [each for each in overrides if each.lstrip("~").partition("=")[0] != key and not each.startswith("-")]
    try:
        with initialize_config_dir(str(config_dir), version_base="1.3"):
            node, path = compose("config", others), list[str]()
    except HydraException:  # another override is wrong too, or is a multirun's list
        return "", []
    for name in key.split(".")[:-1]:
        if not isinstance(node.get(name), DictConfig):
            break
        node, path = node[name], [*path, name]
    return ".".join(path) or "The config", [name for name in map(str, node) if not name.startswith("_")]


def _hint_for(key: str, overrides: Sequence[str], config_dir: Path) -> str:
    section, names = _neighbours(key, overrides, config_dir)
    lines = [f"Error: there is no {key} here."]
    lines += [f"{section} has: {', '.join(names)}."] * bool(names)
    if owners := _owners(key, config_dir):
        lines.append(f"It is a setting of {', '.join(owners)}.")
    return " ".join(lines)


@contextmanager
def hinting(overrides: Sequence[str], config_dir: Path) -> Iterator[None]:
    """Hydra prints its own message and exits. The hint follows that."""
    try:
        yield
    except SystemExit as stop:
        error = stop.__context__
        if isinstance(error, ConfigCompositionException) and (found := _UNKNOWN_KEY.match(str(error))):
            raise SystemExit(_hint_for(found[1], overrides, config_dir)) from None
        raise
