"""Annotation files as tools export them: which tool wrote each, and their bouts together."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

from actrec.core.errors import ActrecError, first_few
from actrec.datasets.annotations import boris, elan, frames, label_studio, segments
from actrec.datasets.annotations.base import Bout, Mark, Reading
from actrec.datasets.columns import Columns, is_heading
from actrec.datasets.sheet import DELIMITERS, IsHeading, NoHeadingError, Sheet, plain, read_sheet, read_text
from actrec.video.paths import annotation_files

Found = tuple[str, Iterable[Bout]]  # a format's name, and a file's bouts

_JSON = (".boris", ".json", ".jsonl")
FORMATS = "a table, BORIS, ELAN, Label Studio, ActivityNet's JSON, subtitles, or a row for each frame"


def _from_json(path: Path, reading: Reading) -> Found | None:
    text = read_text(path, reading.encoding)
    try:
        found: Any = json.loads(text)
    except (ValueError, RecursionError) as error:
        try:
            found = [json.loads(line) for line in text.strip().split("\n")]
        except ValueError, RecursionError:
            raise ActrecError(f"it is not whole JSON ({error}). Export it again.") from error
    if isinstance(found, dict) and "behaviors_conf" in found:
        return "a BORIS project", boris.read_project(path, found, reading)
    if segments.is_activitynet(found):
        return "ActivityNet's JSON", segments.read_activitynet(path, found, reading)
    items = found if isinstance(found, list) else [found]
    if items and all(map(segments.is_prediction, items)):
        return "actrec's timelines", segments.read_predictions(path, items, reading)
    if any(map(label_studio.is_task, items)):
        return "Label Studio's export", label_studio.read_tasks(path, items, reading)
    return None


def _from_sheet(path: Path, reading: Reading) -> Found | None:
    read = partial(read_sheet, path, encoding=reading.encoding, page=reading.sheet)

    def first_row(is_heading: IsHeading) -> Sheet | None:
        with suppress(ActrecError):  # the reader of ordinary tables says what is wrong
            return read(is_heading, first_rows=1)
        return None

    if first := first_row(boris.is_heading):
        kind = "aggregated" if "starts" in map(plain, first.heading) else "tabular"
        return f"BORIS's {kind} events", boris.read_export(path, read(boris.is_heading), reading)
    if path.suffix.lower() == ".txt" and not set(text := read_text(path, reading.encoding)) & set(DELIMITERS):
        repeats = len(names := text.strip().split("\n")) > 2 * len(set(names))  # which a note's lines do not
        return ("a name for each frame", frames.read_names(path, text, reading)) if repeats else None
    if (first := first_row(frames.may_be_heading)) and frames.is_per_frame(first):
        return "a row for each frame", frames.read_rows(
            path, read(frames.may_be_heading, max_rows=frames.MAX_ROWS), reading
        )
    return None


def _from_file(path: Path, reading: Reading) -> Found | None:
    if (suffix := path.suffix.lower()) == ".srt":
        return "subtitles", segments.read_subtitles(path, read_text(path, reading.encoding), reading)
    return (_from_json if suffix in _JSON else _from_sheet)(path, reading)


def _check_one_source(bouts: Sequence[tuple[Path, Bout]], reading: Reading) -> None:
    """Two people's annotations of the same time would be taken for classes that overlap."""
    spans = defaultdict[tuple[Path, str], dict[tuple[Path, str], tuple[float, float]]](dict)
    for path, bout in (pair for pair in bouts if pair[1].label is not Mark.WATCHED):
        start, end = (own := spans[bout.video, bout.region or bout.subject]).get(
            (path, bout.source), (bout.start, bout.end)
        )
        own[path, bout.source] = min(start, bout.start), max(end, bout.end)
    for (video, _), own in spans.items():
        for (one, (a, b)), (other, (c, d)) in combinations(own.items(), 2):
            if a < d and c < b and one[0] != other[0]:
                raise ActrecError(f"{one[0]} and {other[0]} both annotate {video.name}. Keep one in the folder.")
            if a < d and c < b and not reading.only:
                raise ActrecError(
                    f"{one[0]}: {one[1]!r} and {other[1]!r} both annotate {video.name}. Name the observations or "
                    "annotators to read with dataset.only=[A,B] (for evaluate, --only A)."
                )


def _check_found(root: Path, reading: Reading) -> None:
    if missing := list(dict.fromkeys(reading.missing)):
        raise ActrecError(
            f"{len(missing)} of the videos that {root} annotates are missing:\n{first_few(missing)}\n"
            f"They were looked for by name under {reading.videos}. Name their folder, or the one video, with "
            "dataset.videos=PATH (for evaluate, --videos PATH)."
        )
    if unknown := set(reading.only) - reading.offered:
        raise ActrecError(f"{root} has no {min(unknown)!r}. It has:\n{first_few(sorted(reading.offered), limit=20)}")


def _notes(kinds: Counter[str], n_bouts: int, reading: Reading) -> Iterator[str]:
    named = " and ".join(f"{kind} ({count} files)" if count > 1 else kind for kind, count in kinds.items())
    yield " ".join([f"Read as {named}: {n_bouts} bouts.", *dict.fromkeys(reading.notes)])
    yield from (f"Left out: {reason} ({count})." for reason, count in reading.left_out.items() if count)


class Annotations(NamedTuple):
    """The `bouts` of tools' files, `notes` on how those were read, and the files that may be ordinary `tables`."""

    bouts: list[Bout]
    notes: list[str]
    tables: list[Path]


def _is_table(path: Path, reading: Reading) -> bool:
    try:
        read_sheet(
            path, partial(is_heading, given=Columns()), encoding=reading.encoding, page=reading.sheet, first_rows=1
        )
    except NoHeadingError:
        return False
    return True


def read_annotations(root: Path, reading: Reading) -> Annotations:
    """Of a file, or of a folder's."""
    paths, tables = annotation_files(root) if root.is_dir() else [root], []
    elans = [path for path in paths if path.suffix.lower() == ".eaf"]
    found, kinds = list(elan.read_files(elans, reading)), Counter("ELAN's tiers" for _ in elans)
    for path in (path for path in paths if path not in elans):
        with reading.naming(path):
            if own := _from_file(path, reading):
                kinds[own[0]] += 1
                found += [(path, bout) for bout in own[1]]
            elif path.suffix.lower() not in _JSON and (path == root or _is_table(path, reading)):
                tables.append(path)
            else:
                reading.left_out[f"{path.suffix} files of no known format"] += 1
    if not kinds and not tables:
        raise ActrecError(f"{root} holds no annotations. Expected {FORMATS}.")
    if not kinds:
        return Annotations([], [], tables)
    _check_found(root, reading)
    _check_one_source(found, reading)
    notes = list(_notes(kinds, n_bouts := sum(isinstance(bout.label, str) for _, bout in found), reading))
    if not n_bouts and not tables:
        raise ActrecError(f"{root} has no bouts. {' '.join(notes)}")
    return Annotations([bout._replace(row=f"{path.name}, {bout.row}") for path, bout in found], notes, tables)
