"""Output folders. A command replaces only what an earlier one of the same kind wrote there, and all of it at once."""

import hashlib
import json
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any, Literal, NamedTuple

import xxhash

from actrec.core.atomic import atomic_path
from actrec.core.errors import ActrecError, first_few

Kind = Literal["training run", "evaluation", "sweep", "sweep's configuration", "embedding", "export of timelines"]

PRIVATE = ".actrec"
MODEL_FILES = ("model.json", "weights.safetensors")

_RECORD = f"{PRIVATE}/written.json"
_RESULTS = ("predictions.csv", "report.html", "metrics.json")
_MODEL = tuple(f"model/{name}" for name in MODEL_FILES)
_WINNER = (*_MODEL, "winner.html", "parallel_coordinates.png", "effects.png", "predictions.csv", "metrics.json")
_FILES: dict[Kind, tuple[str, ...]] = {
    "training run": (*_MODEL, *_RESULTS),
    "evaluation": _RESULTS,
    "embedding": (),
    "export of timelines": (),
    "sweep": (*_WINNER, "report.html", "ranking.csv", "sweep.csv"),
    "sweep's configuration": _RESULTS,
}
_LAST = ("metrics.json", "sweep.csv")  # a folder that has these is complete


class Record(NamedTuple):
    """What a command wrote into a folder.

    `files` holds, by each path within the folder, the hashes that it may have. With none, any will do.
    """

    kind: Kind
    files: dict[str, list[str]]


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_64).hexdigest()


def read_json(path: Path) -> Any:
    """None if it is missing or is not JSON."""
    with suppress(OSError, ValueError):
        return json.loads(path.read_bytes())
    return None


def _has_keys(found: Any, *keys: str) -> bool:
    return isinstance(found, dict) and found.keys() >= set(keys)


def _unrecorded(folder: Path) -> Record | None:
    """Release 0.1.0 kept no record, and a copy may lose a hidden one. The results then tell what wrote them."""

    def is_sweep(place: Path) -> bool:
        return isinstance(plan := read_json(place / "plan.json"), list) and all(isinstance(each, list) for each in plan)

    metrics = read_json(folder / "metrics.json")
    if is_sweep(folder) or ((folder / "winner.html").exists() and _has_keys(metrics, "format_version", "overrides")):
        winners = [f"{each.name}/{name}" for each in folder.glob("dataset[0-9]*") for name in _WINNER]
        return Record("sweep", {name: [] for name in (*_FILES["sweep"], *winners, "plan.json", "failures.json")})
    if not _has_keys(metrics, "format_version", "overrides", "settings"):
        return None
    kind: Kind = "evaluation" if "data" in metrics["settings"] else "training run"
    if folder.name.isdecimal() and not (folder / "model").exists():
        kind = "sweep's configuration"
    return Record(kind, {name: [] for name in _FILES[kind]})


def record_of(folder: Path) -> Record | None:
    """What an earlier command wrote in the folder, as far as it is still there."""
    found = read_json(folder / _RECORD)
    record = Record(found["kind"], found["files"]) if _has_keys(found, "kind", "files") else _unrecorded(folder)
    if record is None:
        return None
    inside = {name: x for name, x in record.files.items() if not (Path(name).is_absolute() or ".." in Path(name).parts)}
    there = {name: hashes for name, hashes in inside.items() if (folder / name).is_file()}
    return Record(record.kind, there) if there else None


def is_model(folder: Path) -> bool:
    return _has_keys(read_json(folder / MODEL_FILES[0]), "format_version", "weights_fingerprint")


def is_output(folder: Path) -> bool:
    """Whether it is a cache, or holds nothing but a command's results: then it is no part of any data around it."""

    def has_results(place: Path) -> bool:
        return (place / PRIVATE).is_dir() or record_of(place) is not None

    if (folder / "v1" / "partial").is_dir() or (
        folder.name in {"checkpoints", "logs", "wandb"} and has_results(folder.parent)
    ):
        return True
    if (record := record_of(folder)) and record.kind == "export of timelines":
        return all(
            path.name in {"elan", "subtitles", "videos", PRIVATE, *record.files} or path.suffix == ".png"
            for path in folder.iterdir()
        )
    if not (has_results(folder) or is_model(folder)):
        return False
    ours = {
        "wandb",
        "logs",
        "checkpoints",
        "plan.json",
        "failures.json",
        "timelines.csv",
        "model",
        *MODEL_FILES,
        *_FILES["sweep"],
    }
    return all(path.name in ours or re.fullmatch(r"\..*|(dataset)?\d+", path.name) for path in folder.iterdir())


def check_writable(folder: Path) -> None:
    """Or that it can be made."""
    try:
        TemporaryFile(dir=next(place for place in (folder, *folder.absolute().parents) if place.exists())).close()
    except OSError as error:
        raise ActrecError(f"Cannot write to {folder} ({error.strerror}). Give another output folder.") from error


@dataclass(frozen=True)
class OutputFolder:
    """A folder whose files one kind of command may replace.

    `inputs` are files that the command reads, and so must not replace, whoever wrote them.
    """

    path: Path
    kind: Kind
    inputs: tuple[Path, ...] = ()

    def _refusal(self, problem: str) -> ActrecError:
        return ActrecError(f"{problem}\nNothing was changed. Give another output folder, or move those files away.")

    def _replaceable(self, names: Sequence[str]) -> dict[str, list[str]]:
        """The earlier command's files, provided that nothing else has any of these `names`."""
        kind, earlier = record_of(self.path) or Record(self.kind, {})
        if kind != self.kind:
            raise self._refusal(f"{self.path} holds an earlier {kind}, which this {self.kind} does not replace.")
        read = {path.resolve() for path in self.inputs}
        if own_input := [name for name in (*names, *earlier) if (self.path / name).resolve() in read]:
            raise self._refusal(f"{self.path / own_input[0]} is this command's input, and its output would replace it.")
        ours = {name: x for name, x in earlier.items() if not x or _hash(self.path / name) in x}
        foreign = [self.path / name for name in names if name not in ours and (self.path / name).exists()]
        if _MODEL[0] in names:  # another model beside the new one could be taken for it
            folder, beside = self.path / "model", self.path / MODEL_FILES[0]
            taken = folder.is_file() or (folder.is_dir() and _MODEL[0] not in earlier and any(folder.iterdir()))
            foreign += [folder] * taken + [beside] * beside.exists()
        if foreign:
            raise self._refusal(f"These are not as an earlier {self.kind} wrote them:\n{first_few(foreign)}")
        return ours

    def check(self, within: Path = Path(), names: Sequence[str] = ()) -> None:
        """Before any work. It leaves no trace. A sweep may put its winner in a folder `within` its own.

        `names` are files that are not those of every such command.
        """
        self._replaceable([*_FILES[self.kind], *names, *(f"{within}/{name}" for name in _WINNER if within.name)])
        check_writable(self.path)

    def _write_record(self, files: dict[str, list[str]]) -> None:
        with atomic_path(self.path / _RECORD) as partial:
            partial.write_text(json.dumps(Record(self.kind, files)._asdict(), indent=1))

    def _remove(self, names: Iterable[str]) -> None:
        for name in sorted(names, key=lambda name: name not in _LAST):
            (self.path / name).unlink(missing_ok=True)
            for parent in Path(name).parents[:-1]:
                with suppress(OSError):  # it is not empty
                    (self.path / parent).rmdir()

    @contextmanager
    def replacing(self) -> Iterator[Path]:
        """A folder to write into. If the block succeeds, its files take the place of all the earlier command's."""
        (self.path / PRIVATE).mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=self.path / PRIVATE) as staging:
            yield Path(staging)
            files = [path for path in Path(staging).rglob("*") if path.is_file()]
            new = {path.relative_to(staging).as_posix(): [_hash(path)] for path in files}
            old = self._replaceable(list(new))
            # If this is cut short, whichever of the two sets of files is left is still known to be ours.
            self._write_record(new | {name: x and x + new.get(name, []) for name, x in old.items()})
            self._remove(old)
            for name in sorted(new, key=lambda name: (name in _LAST, name)):
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                Path(staging, name).replace(self.path / name)
            self._write_record(new)

    def clear(self) -> None:
        """Remove what an earlier command of this kind wrote, and has not been changed since."""
        if (record := record_of(self.path)) and record.kind == self.kind:
            self._remove(self._replaceable([]))
            shutil.rmtree(self.path / PRIVATE, ignore_errors=True)
            with suppress(OSError):
                self.path.rmdir()
