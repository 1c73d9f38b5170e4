"""Sentences that say what classes look like, for the backbones that read text."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path

from actrec.core.errors import ActrecError, first_few

Descriptions = dict[str, str] | str | PathLike[str]

MAX_BYTES = 2**20


def _lines_of(path: Path) -> dict[str, str]:
    if not path.is_file():
        raise ActrecError(f"{path} is not a file. Expected one with a line `class: sentence` for each class.")
    if path.stat().st_size > MAX_BYTES:
        raise ActrecError(f"{path} is over 1 MB. Expected a line `class: sentence` for each class.")
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise ActrecError(f"{path} is not UTF-8 text. Save it as that.") from error
    found: dict[str, str] = {}
    for number, line in enumerate(lines, 1):
        name, _, sentence = (" ".join(part.split()) for part in line.partition(":"))
        if line.strip() and not (name and sentence and "\0" not in line):
            raise ActrecError(f"{path}, line {number}: expected `class: sentence` in UTF-8, not {line[:80]!r}.")
        if name in found:
            raise ActrecError(f"{path}, line {number}: {name} is described twice.")
        found |= {name: sentence} if name else {}
    if not found:
        raise ActrecError(f"{path} is empty. Expected a line `class: sentence` for each class.")
    return found


def read_descriptions(given: Descriptions) -> dict[str, str]:
    """From a dict, or a text file with a line `class: sentence` for each."""
    found = dict(given) if isinstance(given, Mapping) else _lines_of(Path(given).expanduser())
    if blank := [name for name, sentence in found.items() if not sentence.strip()]:
        raise ActrecError(f"The description of {blank[0]} is empty.")
    return found


def check_described(descriptions: Mapping[str, str], classes: Sequence[str]) -> None:
    if unknown := [name for name in descriptions if name not in classes]:
        known = first_few(classes, 30)
        raise ActrecError(f"These are described, but are not classes:\n{first_few(unknown)}\nThe classes are:\n{known}")
