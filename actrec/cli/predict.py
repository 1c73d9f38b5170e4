"""The `predict` command. A row is printed as soon as it is known."""

import argparse
import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from actrec.cli.model_options import load, parser_for
from actrec.core.errors import VideoError
from actrec.core.ownership import check_writable
from actrec.core.spreadsheet import as_csv, class_headings
from actrec.core.task import NO_ACTION

if TYPE_CHECKING:
    from actrec.model.recognizer import Prediction, Recognizer
    from actrec.temporal.timeline import Segment

Row = dict[str, Any]

N_SHOWN = 3


def _options(arguments: list[str]) -> argparse.Namespace:
    parser = parser_for("predict", "Label videos with a saved model.", "timelines' plots and files")
    parser.add_argument("videos", nargs="+", type=Path, metavar="VIDEO", help="files, or folders of them")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print JSON lines in place of a table")
    form.add_argument("--csv", action="store_true", help="print CSV in place of a table")
    parser.add_argument("--timeline", action="store_true", help="give each video's segments, and a plot")
    parser.add_argument(
        "--window", type=float, metavar="SECONDS", help="a timeline's window (the training clips' length)"
    )
    parser.add_argument("--threshold", type=float, metavar="P", help="a timeline has no action under this probability")
    parser.add_argument(
        "--save",
        metavar="KINDS",
        help="write timelines as tables,boris,elan,subtitles,video, or all; implies --timeline",
    )
    parser.add_argument("--bin", type=float, metavar="SECONDS", help="the time bins of the saved tables (60)")
    options = parser.parse_intermixed_args(arguments)
    options.timeline |= options.save is not None
    if options.bin is not None and not options.save:
        parser.error("--bin needs --save")
    if not options.timeline and (options.window, options.threshold) != (None, None):
        parser.error("--window and --threshold need --timeline")
    return options


def _row(path: Path, found: "Prediction | Segment | VideoError", **first: object) -> Row:
    if isinstance(found, VideoError):
        return {"path": str(path), "label": None, "labels": [], "scores": {}, "error": str(found)}
    row = {"path": str(path), **first, "label": found.label, "labels": list(found.labels), "scores": found.scores}
    return row if found.label else row | {"note": getattr(found, "note", NO_ACTION)}


def _timelines(model: "Recognizer", paths: Sequence[Path], options: argparse.Namespace) -> Iterator[Row]:
    from actrec.temporal.exports.folder import BIN_SECONDS, FORMATS, Export  # noqa: PLC0415 (--help does without these)
    from actrec.temporal.plot import plot_timeline  # noqa: PLC0415
    from actrec.video.file import VideoFile  # noqa: PLC0415

    check_writable(options.output_dir)
    videos, found, export = (
        {path: VideoFile(path.resolve(), rate=options.rate) for path in paths},
        dict[VideoFile, list["Segment"]](),
        None,
    )
    if options.save is not None:
        kinds = FORMATS if options.save == "all" else options.save.split(",")
        seconds = BIN_SECONDS if options.bin is None else options.bin
        export = Export(options.output_dir, list(dict.fromkeys(videos.values())), model.task, kinds, seconds)
    for path in paths:
        try:
            segments = model.timeline(path, rate=options.rate, window=options.window, threshold=options.threshold or 0)
        except VideoError as error:
            yield _row(path, VideoError(str(error).removeprefix(f"{path}: ")))
            continue
        yield from (_row(path, segment, start=segment.start, end=segment.end) for segment in segments)
        print(f"Plot: {plot_timeline(segments, path, options.output_dir)}", file=sys.stderr)
        found |= {videos[path]: segments} if export else {}
    if export and found:
        export.write(found)
        print(f"Saved in {options.output_dir}", file=sys.stderr)


def _line(row: Row, width: int) -> str:
    ranked = sorted(row["scores"].items(), key=lambda pair: -pair[1])
    place = f"{row['path']:{width}}" + (f" {row['start']:8.2f} {row['end']:8.2f}" if "start" in row else "")
    if not row["label"]:
        return f"{place}  ({row.get('note') or 'unreadable: ' + row['error']})"
    shown = [f"{name} {100 * score:.1f} %" for name, score in ranked[: max(N_SHOWN, len(row["labels"]))]]
    chosen, others = shown[: len(row["labels"])], shown[len(row["labels"]) :]
    return f"{place}  {' + '.join(chosen)}" + f"  (then {', '.join(others)})" * bool(others)


def _cells(row: Row, columns: Sequence[str], classes: Sequence[str]) -> list[object]:
    own = {"label": ";".join(row["labels"]), "probability": row["scores"].get(row["label"])}
    own["note"] = row.get("note") or row.get("error")
    return [*map((row | own).get, columns), *map(row["scores"].get, classes)]


def run(arguments: list[str]) -> None:
    options = _options(arguments)
    model = load(options)
    paths, failed = model.files(options.videos), 0
    labelled = (_row(*pair) for pair in model.predict_all(paths, rate=options.rate))
    rows = _timelines(model, paths, options) if options.timeline else labelled
    columns = ["path", *(["start", "end"] * options.timeline), "label", "probability", "note"]
    width = max(len(str(path)) for path in paths)
    if options.csv:
        print(as_csv([[*columns, *class_headings(model.classes, columns)]]).rstrip("\r\n"))
    for row in rows:
        if options.csv:
            text = as_csv([_cells(row, columns, model.classes)]).rstrip("\r\n")
        else:
            text = json.dumps(row) if options.json else _line(row, width)
        with tqdm.external_write_mode() if sys.stderr.isatty() else nullcontext():
            print(text, flush=True)
        failed += "error" in row
    if failed:
        sys.exit(f"Error: {failed} of {len(paths)} videos cannot be read.")
