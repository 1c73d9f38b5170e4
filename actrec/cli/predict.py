"""The `predict` command. A row is printed as soon as it is known."""

import argparse
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path

import actrec
from actrec.cli.model_options import load, parser_for
from actrec.cli.rows import Printer, Row, row_of
from actrec.core.addresses import is_address, without_secrets
from actrec.core.errors import ActrecError, VideoError
from actrec.core.ownership import check_writable, is_model
lazy from actrec.model.live.following import follow, warm_up
lazy from actrec.model.live.recorder import recording
lazy from actrec.model.recognizer import Recognizer
lazy from actrec.temporal.exports.folder import BIN_SECONDS, FORMATS, Export
lazy from actrec.temporal.plot import plot_timeline
lazy from actrec.video.file import VideoFile
lazy from actrec.video.live import LiveSource


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _options(arguments: list[str]) -> argparse.Namespace:
    purpose = "Label videos with a saved model or, with no model, by the classes' names."
    has_model = not any(argument.startswith(("--cl", "--des")) for argument in arguments)
    parser = parser_for("predict", purpose, "timelines' plots and files", model=has_model)
    parser.add_argument("videos", nargs="+", metavar="VIDEO", help="files, or folders of them; or a live source")
    names = parser.add_argument_group("in place of a model (the first use downloads 2.3 GB)")
    names.add_argument("--classes", metavar="NAMES", type=_names, help='such as "climbing stairs,waving"')
    names.add_argument("--descriptions", type=Path, metavar="FILE", help="with a line `class: sentence` for each")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print JSON lines in place of a table")
    form.add_argument("--csv", action="store_true", help="print CSV in place of a table")
    work = parser.add_mutually_exclusive_group()
    work.add_argument("--timeline", action="store_true", help="give each video's segments, and a plot")
    work.add_argument("--live", action="store_true", help="follow a camera's number, an RTSP or HTTP address, or -")
    work.add_argument("--rank", action="store_true", help="first the videos whose labels would teach the most")
    parser.add_argument(
        "--region",
        action="append",
        metavar="NAME=X,Y,W,H",
        help="a rectangle with labels of its own, or whole (the model's)",
    )
    parser.add_argument("--window", type=float, metavar="SECONDS", help="of a model of clips (its clips' length)")
    parser.add_argument("--threshold", type=float, metavar="P", help="a timeline has no action under this probability")
    parser.add_argument("--save", metavar="KINDS", help="tables,boris,elan,subtitles,video or all; with --live, video")
    parser.add_argument("--bin", type=float, metavar="SECONDS", help="the time bins of the saved tables (60)")
    options = parser.parse_intermixed_args(arguments)
    options.timeline |= options.save is not None and not (options.live or options.rank)
    faults = {
        "--window and --threshold need --timeline": not options.timeline
        and (options.threshold is not None or (options.window is not None and not options.live)),
        "--bin needs --save": options.bin is not None and not (options.save and options.timeline),
        "give a model, or --classes, and not both": not has_model
        and any(is_model(Path(options.videos[0], part)) for part in ("", "model")),
        'join two or more --classes with commas, in quotes: "walking,sitting down"': options.classes is not None
        and not (len(options.classes) > 1 and all(options.classes)),
        "--rank saves nothing": options.rank and options.save,
        "--live follows one source, and saves only video": options.live
        and (options.videos[1:] or options.save not in (None, "video")),
        "an address needs --live": not options.live and any(map(is_address, options.videos)),
    }
    for message in filter(faults.get, faults):
        parser.error(message)
    return options


def _timelines(model: Recognizer, paths: Sequence[Path], options: argparse.Namespace) -> Iterator[Row]:
    check_writable(options.output_dir)
    files = {path: model.places.files(VideoFile(path.resolve(), rate=options.rate), options.region) for path in paths}
    found, export = {}, None
    if options.save is not None:
        kinds, every = (
            FORMATS if options.save == "all" else options.save.split(","),
            [x for own in files.values() for x in own],
        )
        seconds = BIN_SECONDS if options.bin is None else options.bin
        export = Export(options.output_dir, list(dict.fromkeys(every)), model.task, kinds, seconds)
    how = {"rate": options.rate, "window": options.window, "threshold": options.threshold or 0}
    for path in paths:
        try:
            timelines = model.timelines(path, options.region, **how)
        except VideoError as error:
            yield row_of(str(path), VideoError(str(error).removeprefix(f"{path}: ")))
            continue
        for file, segments in zip(files[path], timelines.values(), strict=True):
            yield from (row_of(str(path), segment, start=segment.start, end=segment.end) for segment in segments)
            print(f"Plot: {plot_timeline(segments, path, options.output_dir)}", file=sys.stderr)
            found[file] = segments if export else []
    if export and found:
        export.write(found)
        print(f"Saved in {options.output_dir}", file=sys.stderr)


def _live(model: Recognizer, options: argparse.Namespace) -> Iterator[Row]:
    """A first Ctrl-C, or SIGTERM, ends the source, so that the last segment and the video are closed."""
    source, path = LiveSource(options.videos[0], rate=options.rate), options.output_dir / "live.labelled.mp4"
    if options.save and path.exists():
        raise ActrecError(f"{path} exists. Remove it, or give another --output-dir.")
    if options.save:
        check_writable(options.output_dir)
    warm_up(model)

    def stop(number: int, _: object) -> None:
        source.stopped.set()
        signal.signal(number, earlier[number])

    earlier = {int(number): signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    print(f"Following {source.name}", file=sys.stderr)
    try:
        with recording(path) if options.save else nullcontext() as watcher:
            for change in follow(model, source, regions=options.region, window=options.window, watcher=watcher):
                yield row_of(without_secrets(options.videos[0]), change, start=change.start)
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
    if options.save and path.exists():
        print(f"Video: {path}", file=sys.stderr)


def _model(options: argparse.Namespace) -> Recognizer:
    if "model" in options:
        return load(options)
    return actrec.from_names(
        options.classes or (), options.descriptions, device=options.device, workers=options.workers
    )


def run(arguments: list[str]) -> None:
    model = _model(options := _options(arguments))
    paths, how = [] if options.live else model.files(options.videos), {"rate": options.rate, "regions": options.region}
    model.places.regions_in(None, options.region)  # which checks them
    if options.live:
        columns, rows = ["start"], _live(model, options)
    elif options.timeline:
        columns, rows = ["start", "end"], _timelines(model, paths, options)
    elif options.rank:
        ranked = model.rank(paths, **how)
        columns, rows = ["value"], (row_of(str(x.path), x.prediction, value=round(x.value, 4)) for x in ranked)
    else:
        columns, rows = [], (row_of(str(path), found) for path, found in model.predict_all(paths, **how))
    form = "json" if options.json else "csv" if options.csv else "table"
    has_regions, width = bool(options.region or model.places.regions), max((len(str(x)) for x in paths), default=0)
    printer, failed = Printer(form, [*["region"] * has_regions, *columns], model.classes, width), 0
    for row in rows:
        printer.print(row)
        failed += "error" in row
    if failed:
        sys.exit(f"Error: {failed} of {len(paths)} videos cannot be read.")
