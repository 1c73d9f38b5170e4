"""The rows of a CSV, TSV or .xlsx file, as people and spreadsheets save it."""

import csv
import io
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import time, timedelta
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile, ZipFile

lazy from openpyxl import load_workbook

from actrec.core.errors import ActrecError

MAX_BYTES = 100 * 10**6
MAX_UNPACKED_BYTES = 5 * MAX_BYTES
MAX_ROWS = 200_000
HEADER_LINES = 50
DELIMITERS = ",;\t|"
OTHER_SPREADSHEETS = (".numbers", ".ods", ".xls", ".xlsb")

IsHeading = Callable[[Sequence[str]], bool]


class Row(NamedTuple):
    line: int
    cells: list[str]


class Sheet(NamedTuple):
    """A table's text. Each row has a cell for each heading. `above` are the rows before the heading."""

    heading: list[str]
    rows: list[Row]
    above: Sequence[list[str]] = ()

    def column(self, index: int) -> list[str]:
        """Its cells that are not empty."""
        return [cell for row in self.rows if (cell := row.cells[index])]


class NoHeadingError(ActrecError):
    """The message is how the table begins."""


def plain(heading: str) -> str:
    """A heading as it is compared: in lower case, and without spaces or punctuation."""
    return re.sub(r"[\W_]+", "", heading.casefold())


def _check_size(path: Path) -> None:
    if not path.is_file():
        raise ActrecError(f"{path} is not a file. Expected a CSV or .xlsx table, or a tool's annotations.")
    if path.stat().st_size > MAX_BYTES:
        raise ActrecError(f"{path} is larger than {MAX_BYTES // 10**6} MB, the limit for a table.")


def read_text(path: Path, encoding: str) -> str:
    _check_size(path)
    try:
        text = path.read_text(encoding=encoding).removeprefix("\ufeff")
    except LookupError as error:
        raise ActrecError(f"dataset.encoding is {encoding!r}. Expected one such as utf-8, cp1252 or utf-16.") from error
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise ActrecError(
            f"{path} is not {encoding.upper()} text. Save it as CSV UTF-8, or name its encoding with dataset.encoding "
            "(for evaluate, --encoding): cp1252 for Excel's CSV in Western Europe and the Americas, or utf-16."
        )
    return text


def _text_rows(path: Path, text: str, is_heading: IsHeading) -> Iterator[Row]:
    """Those above the heading have no line."""
    lines = enumerate(islice(io.StringIO(text), HEADER_LINES))
    ways = ((above, delimiter, line.split(delimiter)) for above, line in lines for delimiter in DELIMITERS)
    above, delimiter, _ = next((way for way in ways if is_heading(way[2])), (0, "", None))
    if not delimiter:
        raise NoHeadingError(text.strip().partition("\n")[0][:80])
    for line in islice(io.StringIO(text), above):
        yield Row(0, next(csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter)))
    reader = csv.reader(islice(io.StringIO(text), above, None), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        yield from (Row(above + reader.line_num, cells) for cells in reader)
    except csv.Error as error:
        raise ActrecError(f"{path}, line {above + reader.line_num}: {error}. Check its quotation marks.") from error


def _shown(cell: Any) -> str:
    """As the spreadsheet shows it. A time typed as 1:15 is stored as hours and minutes, and shown without seconds."""
    value = cell.value
    if isinstance(value, time):
        value = timedelta(hours=value.hour, minutes=value.minute, seconds=value.second, microseconds=value.microsecond)
    if isinstance(value, timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}" + f":{seconds:09.6f}" * ("s" in cell.number_format.lower())
    return "" if value is None else f"{value:.15g}" if isinstance(value, float) else str(value)


def _page_rows(path: Path, values: Any, formulas: Any) -> Iterator[Row]:
    for page in (values, formulas):
        page.reset_dimensions()  # which some programs misstate
    for line, (cells, written) in enumerate(zip(values.iter_rows(), formulas.iter_rows(), strict=True), start=1):
        if any(
            own.data_type == "f" and cell.value is None and cell.data_type == "n"
            for cell, own in zip(cells, written, strict=True)
        ):
            raise ActrecError(f"{path}, line {line}: a formula has no value yet. Open the file and save it again.")
        yield Row(line, list(map(_shown, cells)))


def _workbook_rows(path: Path, page: str | None, is_heading: IsHeading) -> Iterator[Row]:
    """Of the one page that has the heading. Those above that have no line."""
    try:
        with ZipFile(content := io.BytesIO(path.read_bytes())) as archive, warnings.catch_warnings(action="ignore"):
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise ActrecError(f"{path} unpacks to over {MAX_UNPACKED_BYTES // 10**6} MB, the limit for a table.")
            values, formulas = (load_workbook(content, read_only=True, data_only=only) for only in (True, False))
        if page is not None and page not in values.sheetnames:
            raise ActrecError(f"{path} has no sheet {page!r}. It has {', '.join(map(repr, values.sheetnames))}.")
        found, first = {}, ""
        for name in [each.title for each in values.worksheets] if page is None else [page]:
            rows, above = _page_rows(path, values[name], formulas[name]), list[Row]()
            for row in islice(rows, HEADER_LINES):
                first = first or ",".join(filter(None, row.cells))[:80]
                if is_heading(row.cells):
                    found[name] = chain(above, [row], rows)
                    break
                above.append(row._replace(line=0))
        if not found:
            raise NoHeadingError(first)
        if len(found) > 1:
            names = " and ".join(map(repr, found))
            raise ActrecError(f"{path} has tables in {names}. Name one with dataset.sheet (for evaluate, --sheet).")
        yield from found.popitem()[1]
    except (BadZipFile, KeyError, ValueError, SyntaxError) as error:
        raise ActrecError(f"{path} is not a whole .xlsx workbook ({error}). Save it again.") from error


def _collected(path: Path, rows: Iterable[Row], first_rows: int | None, max_rows: int) -> Sheet:
    # A spreadsheet keeps a name such as -x as text by an apostrophe, which actrec's own tables have too.
    cleaned = (Row(line, [re.sub(r"^'(?=[-=+@])", "", cell.strip()) for cell in cells]) for line, cells in rows)
    above = []
    while not (first := next(cleaned)).line:
        above.append(first.cells)
    heading = first.cells
    width = max(index + 1 for index, cell in enumerate(heading) if cell)
    sheet, repeat = Sheet(heading[:width], [], above), list(map(plain, heading[:width]))
    for line, cells in cleaned:
        if any(cells[width:]):
            raise ActrecError(
                f"{path}, line {line}: more cells than the {width} headings. Give each column a heading, and quote a "
                "cell that holds the separator."
            )
        if any(cells) and not (plain(cells[0]) == repeat[0] and list(map(plain, cells[:width])) == repeat):
            sheet.rows.append(Row(line, [*cells, *[""] * width][:width]))
        if len(sheet.rows) == first_rows:
            break
        if len(sheet.rows) > max_rows:
            raise ActrecError(f"{path} has more than {max_rows:,} rows, the limit for a table.")
    if not sheet.rows:
        raise ActrecError(f"{path} has a heading, but no rows.")
    return sheet


def read_sheet(
    path: Path,
    is_heading: IsHeading,
    *,
    encoding: str = "utf-8",
    page: str | None = None,
    first_rows: int | None = None,
    max_rows: int | None = None,
) -> Sheet:
    """All the rows, of which there may be `max_rows`, or only so many `first_rows`."""
    _check_size(path)
    if (suffix := path.suffix.lower()) in OTHER_SPREADSHEETS:
        raise ActrecError(f"{path} is a {suffix} file. Save it as .xlsx or as CSV UTF-8.")
    is_workbook = suffix in {".xlsx", ".xlsm"}
    rows = (
        _workbook_rows(path, page, is_heading)
        if is_workbook
        else _text_rows(path, read_text(path, encoding), is_heading)
    )
    return _collected(path, rows, first_rows, max_rows or MAX_ROWS)
