"""The rows of a CSV or TSV file, as people and spreadsheets save it."""

import csv
import io
import re
from collections.abc import Collection, Mapping
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from actrec.errors import ActrecError

MAX_BYTES = 100 * 10**6
MAX_ROWS = 200_000
HEADER_LINES = 50
DELIMITERS = ",;\t|"


class Row(NamedTuple):
    """`cells` are those that are not empty, by column. `others` are in columns that were not asked for."""

    line: int
    cells: dict[str, str]
    others: list[str]


def _text(path: Path) -> str:
    if not path.is_file():
        raise ActrecError(f"{path} is not a file. Expected a CSV table.")
    if path.stat().st_size > MAX_BYTES:
        raise ActrecError(f"{path} is larger than {MAX_BYTES // 10**6} MB, the limit for a table.")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ActrecError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from error


def _columns(heading: list[str], names: Mapping[str, str]) -> list[str | None]:
    return [names.get(re.sub(r"[\W_]+", "", cell.casefold())) for cell in heading]


def _find_heading(text: str, names: Mapping[str, str], required: Collection[str]) -> tuple[int, str] | None:
    """How many lines lie above it, and its delimiter."""
    for above, line in enumerate(islice(io.StringIO(text), HEADER_LINES)):
        for delimiter in DELIMITERS:
            if set(required) <= set(_columns(line.split(delimiter), names)):
                return above, delimiter
    return None


def read_sheet(path: Path, names: Mapping[str, str], required: Collection[str]) -> list[Row]:
    """`names` maps each heading, in lower case and without punctuation, to its column. Others are ignored."""
    text = _text(path)
    if not (found := _find_heading(text, names, required)):
        first = text.strip().partition("\n")[0][:80]
        raise ActrecError(f"{path} has no heading with the columns {' and '.join(required)}. It begins {first!r}.")
    above, delimiter = found
    reader = csv.reader(islice(io.StringIO(text), above, None), delimiter=delimiter, skipinitialspace=True, strict=True)
    rows: list[Row] = []
    try:
        columns = _columns(heading := next(reader), names)
        for name in filter(None, columns):
            if len(both := [cell for cell, column in zip(heading, columns, strict=True) if column == name]) > 1:
                raise ActrecError(f"{path}: {' and '.join(map(repr, both))} could each be the {name}. Rename one.")
        width = max(index + 1 for index, cell in enumerate(heading) if cell.strip())
        for record in reader:
            line, cells = above + reader.line_num, [cell.strip() for cell in record]
            if not any(cells) or _columns(cells, names) == columns:
                continue
            if any(cells[width:]):
                raise ActrecError(
                    f"{path}, line {line}: more cells than the {width} headings. Quote a cell that holds {delimiter!r}."
                )
            pairs = list(zip(columns, cells, strict=False))
            named = {name: cell for name, cell in pairs if name and cell}
            rows.append(Row(line, named, [cell for name, cell in pairs if not name]))
            if len(rows) > MAX_ROWS:
                raise ActrecError(f"{path} has more than {MAX_ROWS:,} rows, the limit for a table.")
    except csv.Error as error:
        raise ActrecError(f"{path}, line {above + reader.line_num}: {error}. Check its quotation marks.") from error
    if not rows:
        raise ActrecError(f"{path} has a heading, but no rows.")
    return rows
