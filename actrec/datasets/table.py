"""The user's own videos, or segments of them, listed in a table or in a tool's annotation files."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, field, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Literal, NamedTuple
from unicodedata import normalize

from pydantic import PositiveFloat
from pydantic.dataclasses import dataclass

from actrec.core.errors import ActrecError, first_few
from actrec.core.settings import STRICT
from actrec.core.task import NO_ACTION, UNLIKE
from actrec.datasets.annotations.base import Bout, Mark, Reading
from actrec.datasets.annotations.files import read_annotations
from actrec.datasets.base import Clip, Dataset
from actrec.datasets.columns import (
    TIMES,
    Column,
    Columns,
    check_times_are_read,
    find_columns,
    is_heading,
    setting,
    unused,
)
from actrec.datasets.grouping import group_name
from actrec.datasets.own import SIDES, Listing, OwnSource, class_name
from actrec.datasets.recordings import Gaps, is_timed, recordings_of
from actrec.datasets.sheet import NoHeadingError, Sheet, read_sheet
from actrec.datasets.stretches import recordings_dataset
from actrec.datasets.times import Clock, Unit, decimal_marks, span_of
from actrec.video.examining import readable_files
from actrec.video.file import VideoFile, check_rate
from actrec.video.info import UNREADABLE, VideoInfo
from actrec.video.paths import VIDEO_SUFFIXES
from actrec.video.regions import Region, region_of

_WHOLE = re.compile(r"(\d{1,18})(?:[.,]0)?")
_ANOTHER_VIDEO = "Check that it is the video that was annotated, and any rate that you gave."


class _Entry(NamedTuple):
    """A row's `cells` that are not empty, by role."""

    line: int
    cells: dict[str, str]


class _Item(NamedTuple):
    """A row as it was understood. One with no class has a `mark`."""

    clip: Clip
    side: str
    mark: Mark | None


def _spelling(name: str) -> object:
    """Equal for names that differ only by a slip, or by how a spreadsheet writes a number."""
    bare = "".join(filter(str.isprintable, normalize("NFKC", name))).casefold().rstrip(".")
    return int(number[1]) if (number := _WHOLE.fullmatch(bare)) else bare


def _label(text: str) -> str:
    return class_name(" ".join(text.split()))


def _parts(cell: str) -> tuple[str, ...]:
    return tuple(sorted({part.strip() for part in re.split(r"[;|,]", cell)} - {""}))


def split_labels(cells: Iterable[str], known: Collection[str] = ()) -> dict[str, tuple[str, ...]]:
    """The labels in each cell. A class's own name may hold a separator, so the other cells decide.

    `;` and `|` separate if one of the parts occurs elsewhere. Commas do so only if all the parts stand alone elsewhere.
    """
    names = {*cells, *known}
    counts = Counter(part for name in names for part in _parts(name))

    def labels(cell: str) -> tuple[str, ...]:
        parts = _parts(cell)
        several = names.issuperset(parts) if "," in cell else any(counts[part] > 1 for part in parts)
        return parts if parts and several and cell not in known else (cell,)

    return {cell: labels(cell) for cell in names}


@dataclass(frozen=True, kw_only=True, config=STRICT)
class Table(OwnSource):
    """Videos listed in a table. `root` is the table: text in this `encoding`, or a workbook with this `sheet`.

    Its paths start from `videos`, or else from its own folder. Its times are in `time_unit`, or as their headings say.
    `classes` are names known beforehand, such as a model's, which help to tell how many labels a cell holds.

    With times, recordings are learnt whole, unless they are to be `cut` into clips. `gaps` says what time without an
    annotation is. `root` may also be a tool's export, or a folder of them, for which the last four settings are.
    """

    videos: Path | None = None
    encoding: str = "utf-8"
    sheet: str | int | None = None
    columns: Columns = field(default_factory=Columns)
    time_unit: Unit | None = None
    classes: tuple[str, ...] = ()
    cut: bool = False
    gaps: Gaps = "background"
    annotation_rate: PositiveFloat | None = None
    point_seconds: PositiveFloat | None = None
    class_from: Literal["value", "tier"] | None = None
    only: tuple[str | int, ...] = ()

    @contextmanager
    def _naming(self, line: int | None = None) -> Iterator[None]:
        try:
            yield
        except ActrecError as error:
            raise ActrecError(f"{self.root}{f', line {line}' if line else ''}: {error}") from error

    def _read(self) -> tuple[Sheet, dict[str, Column]]:
        page = None if self.sheet is None else str(self.sheet)
        try:
            sheet = read_sheet(self.root, partial(is_heading, given=self.columns), encoding=self.encoding, page=page)
        except NoHeadingError as error:
            wanted = " and ".join(str(getattr(self.columns, role) or role) for role in ("path", "label"))
            raise ActrecError(
                f"{self.root} has no heading with the columns {wanted}. It begins {str(error)!r}. "
                f"Name other columns with {setting('path')}, and likewise the label."
            ) from None
        with self._naming():
            check_times_are_read(
                sheet, columns := find_columns(sheet, self.columns, has_regions=bool(self.regions)), self.columns
            )
        return sheet, columns

    def _entries(self, sheet: Sheet, columns: Mapping[str, Column]) -> Iterator[_Entry]:
        """A column of whole numbers may have been saved as 1.0 and 2.0."""
        named = {role: set(sheet.column(columns[role].place)) for role in ("label", "group") if role in columns}
        whole = [
            role
            for role, cells in named.items()
            if all(map(_WHOLE.fullmatch, cells)) and cells.isdisjoint(self.classes)
        ]
        for line, row in sheet.rows:
            cells = {role: row[column.place] for role, column in columns.items() if row[column.place]}
            cells |= {role: _WHOLE.sub(r"\1", cells[role]) for role in whole if role in cells}
            is_background = "note" in sheet.heading and row[sheet.heading.index("note")] in {
                NO_ACTION,
                UNLIKE,
            }  # from `predict`
            if absent := [role for role in ("path", "label")[: 2 - is_background] if role not in cells]:
                raise ActrecError(f"{self.root}, line {line}: there is no {absent[0]}. Give one, or remove the row.")
            yield _Entry(line, cells | {"label": _label(cells.get("label", ""))})

    def _clock(self, sheet: Sheet, columns: Mapping[str, Column]) -> Clock:
        times = {role: columns[role] for role in TIMES if role in columns}
        needed = [times[role] for role in TIMES if role in times][:2]
        stated = {column.unit for column in needed}
        if None in stated and stated - {None, "seconds"} and not self.time_unit:
            raise ActrecError(
                f"{self.root}: only one of {' and '.join(repr(column.heading) for column in needed)} states its unit. "
                "State the other's, or give dataset.time_unit (for evaluate, --time-unit)."
            )
        units = {role: column.unit or self.time_unit or "seconds" for role, column in times.items()}
        return Clock(units, decimal_marks(cell for column in times.values() for cell in sheet.column(column.place)))

    def _paths(self, entries: list[_Entry]) -> dict[str, Path]:
        folder = (self.videos or self.root.parent).expanduser().absolute()

        def find(cell: str) -> Path:
            """A table may come from a system with other slashes, or another way to spell an accent."""
            typed = os.path.expanduser(cell)  # noqa: PTH111 (unlike Path's, these never raise)
            others = (folder / normalize(form, typed.replace("\\", "/")) for form in ("NFC", "NFD"))
            return next(filter(os.path.exists, chain([folder / typed], others)), folder / typed)

        paths = {cell: find(cell) for cell in dict.fromkeys(entry.cells["path"] for entry in entries)}
        if missing := [cell for cell, path in paths.items() if not os.path.exists(path)]:  # noqa: PTH110
            raise ActrecError(
                f"{len(missing)} of the {len(paths)} videos in {self.root} are missing:\n{first_few(missing)}\n"
                f"Expected paths that are absolute, or start from {folder}. "
                "Name another folder with dataset.videos=DIR or, for evaluate, --videos DIR."
            )
        return {cell: path.parent.resolve() / path.name for cell, path in paths.items()}

    def _check_spellings(self, names: Iterable[str]) -> None:
        spellings = defaultdict(set)
        for name in names:
            spellings[_spelling(name)].add(name)
        if mixed := [sorted(names) for names in spellings.values() if len(names) > 1]:
            raise ActrecError(f"{self.root}: the labels {' and '.join(map(repr, mixed[0]))} are nearly alike. Use one.")

    def _rates(self, entries: list[_Entry], paths: Mapping[str, Path]) -> dict[Path, float]:
        """A video's holds for all its rows."""
        rates: dict[Path, float] = {}
        for line, cells in (entry for entry in entries if "rate" in entry.cells):
            with self._naming(line):
                if not (number := re.fullmatch(r"(\d+(?:[.,]\d*)?(?:[eE][-+]?\d\d?)?)\s*(?:fps)?", cells["rate"])):
                    raise ActrecError(f"the rate is {cells['rate']!r}. Expected frames a second, as in 29.97.")
                check_rate(rate := float(number[1].replace(",", ".")))
                if rates.setdefault(paths[cells["path"]], rate) != rate:
                    raise ActrecError("an earlier row gives this video another rate.")
        return rates

    def _infos(self, rates: Mapping[Path, float | None], suffixes: tuple[str, ...]) -> dict[Path, VideoInfo]:
        """Of the videos that have times. One that cannot be read is reported later, with the others."""
        if rates and suffixes != VIDEO_SUFFIXES:
            raise ActrecError(f"{self.root} has a start or end, which needs videos, not files of descriptors.")
        files = readable_files([VideoFile(path, rate=rate) for path, rate in rates.items()])
        return dict.fromkeys(rates, UNREADABLE) | {file.path: file.whole for file in files}

    def _region(self, cell: str | None) -> Region | None:
        if cell:
            return region_of(cell, self.regions)
        if len(self.regions) > 1:
            names = ", ".join(each.name for each in self.regions)
            raise ActrecError(f"it names no region. Give one of {names} as its region, BORIS subject or ELAN tier.")
        return self.regions[0] if self.regions else None

    def _table_items(self, suffixes: tuple[str, ...]) -> tuple[list[_Item], Iterable[str]]:
        sheet, columns = self._read()
        entries, clock = list(self._entries(sheet, columns)), self._clock(sheet, columns)
        paths, items = self._paths(entries), []
        labels = split_labels({entry.cells["label"] for entry in entries} - {""}, self.classes)
        rates = dict.fromkeys(paths.values(), self.rate) | self._rates(entries, paths)
        timed = {paths[cells["path"]] for _, cells in entries if cells.keys() & TIMES}
        infos, has_split = (
            self._infos({path: rates[path] for path in timed}, suffixes),
            any("split" in x.cells for x in entries),
        )
        for line, cells in entries:
            path, times = paths[cells["path"]], {role: cells[role] for role in TIMES if role in cells}
            with self._naming(line):
                span = clock.span(times, infos[path]) if times else None
                side, region = (
                    _side(cells.get("split", "" if has_split else "train")),
                    self._region(cells.get("region")),
                )
            names, group = labels.get(cells["label"], ()), group_name(cells.get("group", ""))
            clip = Clip(
                path, names, group, rows=(f"{self.root.name}, line {line}",), span=span, rate=rates[path], region=region
            )
            items.append(_Item(clip, side, None if names else Mark.BACKGROUND))
        return items, _column_notes(sheet, columns, clock)

    def _exported_items(self, bouts: list[Bout], suffixes: tuple[str, ...]) -> Iterator[_Item]:
        infos = self._infos({bout.video: self.rate for bout in bouts}, suffixes)
        for video, label, start, end, row, _, subject, group, split, place in bouts:
            try:
                region = self._region(
                    place or (subject if any(subject == each.name for each in self.regions) else None)
                )
                span = None if label is Mark.WATCHED else span_of(start, end, infos[video], _ANOTHER_VIDEO)
                if not (isinstance(label, Mark) or _label(label)):
                    raise ActrecError("its class has no name.")
                side = _side(split or "train")
            except ActrecError as error:
                raise ActrecError(f"{row}, of {video}: {error}") from error
            names, mark = ((), label) if isinstance(label, Mark) else ((_label(label),), None)
            yield _Item(
                Clip(video, names, group_name(group), rows=(row,), span=span, rate=self.rate, region=region), side, mark
            )

    def _reading(self) -> Reading:
        beside = self.root if self.root.is_dir() else self.root.parent
        return Reading(
            videos=(self.videos or beside).expanduser().absolute(),
            region_names=[each.name for each in self.regions],
            only=list(map(str, self.only)),
            group=str(self.columns.group) if self.columns.group else None,
            sheet=None if self.sheet is None else str(self.sheet),
            **{
                name: getattr(self, name)
                for name in ("rate", "annotation_rate", "point_seconds", "class_from", "encoding")
            },
        )

    def _is_ordinary(self) -> bool:
        """Whether the user has said how to read it as a table."""
        return any(value is not None for role, value in asdict(self.columns).items() if role not in {"group", "region"})

    def _items(self, suffixes: tuple[str, ...]) -> tuple[list[_Item], list[str]]:
        is_one_table = self._is_ordinary() and not self.root.is_dir()
        bouts, notes, tables = ([], [], [self.root]) if is_one_table else read_annotations(self.root, self._reading())
        items = list(self._exported_items(bouts, suffixes))
        for table in tables:
            own, more = replace(self, root=table)._table_items(suffixes)
            if twice := {(x.clip.path, x.clip.region) for x in own} & {(x.clip.path, x.clip.region) for x in items}:
                raise ActrecError(
                    f"{table} and another file both annotate {twice.pop()[0].name}. Keep one in the folder."
                )
            items, notes = items + own, [*notes, *more]
        return items, notes

    def listing(self, suffixes: tuple[str, ...] = VIDEO_SUFFIXES) -> Listing:
        if self.videos and not self.videos.expanduser().exists():
            raise ActrecError(f"There is no {self.videos}, which was given for the videos.")
        items, notes = self._items(suffixes)
        self._check_spellings(label for item in items for label in item.clip.labels)
        sides: dict[str, dict[object, Clip]] = defaultdict(dict)
        for clip, side, _ in (item for item in items if not item.mark):
            if earlier := sides[side].get((clip.path, clip.span, clip.region)):
                clip = replace(
                    earlier, labels=tuple(sorted({*earlier.labels, *clip.labels})), rows=earlier.rows + clip.rows
                )
            sides[side][clip.path, clip.span, clip.region] = clip
        listing = Listing.of(**{name: sorted(side.values(), key=_place) for name, side in sides.items()})
        return replace(listing, table=self.root, marked=[(x.clip, x.mark) for x in items if x.mark]).noting(*notes)

    def dataset(self, listing: Listing, *, scored: bool, are_videos: bool) -> Dataset:
        if self.cut or not is_timed(listing):
            return super().dataset(listing, scored=scored, are_videos=are_videos)
        return recordings_dataset(self, listing, recordings_of(listing, self.gaps), scored=scored)


def _side(cell: str) -> str:
    if cell.lower() not in SIDES:
        raise ActrecError(f"the split is {cell!r}. Expected train, val or test in every row, or in none.")
    return SIDES[cell.lower()]


def _column_notes(sheet: Sheet, columns: Mapping[str, Column], clock: Clock) -> Iterator[str]:
    def meaning(role: str) -> str:
        return f"{role} in {clock.units[role]}" if clock.units.get(role, "seconds") != "seconds" else role

    if renamed := [
        f"{own.heading!r} as {meaning(role)}" for role, own in columns.items() if own.heading != meaning(role)
    ]:
        yield f"Columns that were read: {', '.join(renamed)}."
    if others := [
        repr(column.heading) if column.heading else f"number {column.place + 1}" for column in unused(sheet, columns)
    ]:
        yield f"Columns that were not used: {', '.join(others)}."


def _place(clip: Clip) -> tuple[Path, str, int]:
    """Clips are sorted, so that the order of the rows cannot change the folds."""
    return clip.path, str(clip.region), clip.span.start if clip.span else 0
