"""CSV in which users' names stay text."""

import csv
import io
from collections.abc import Iterable, Sequence


def as_text(cell: str) -> str:
    """Keep a spreadsheet from taking a name for a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def as_csv(rows: Iterable[Iterable[object]]) -> str:
    """Strings stay text in a spreadsheet, so give numbers as numbers."""
    text = io.StringIO()
    cells = ([as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    csv.writer(text).writerows(cells)
    return text.getvalue()


def class_headings(classes: Sequence[str], others: Sequence[str]) -> list[str]:
    return [f"{name} (class)" if name in others else name for name in classes]
