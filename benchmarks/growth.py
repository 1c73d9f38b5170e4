"""How time and memory grow with a video's length, and with the number of videos.

    python benchmarks/growth.py length CLIP MODEL [--minutes 1 10] [--set features=idt workers=1]
    python benchmarks/growth.py count FOLDER [--videos 90 900] [--set experiment=fv_svm]

`length` repeats the clip, then extracts it with those overrides, and labels it with the model. `count` trains on so
many of the videos in a folder of class folders, from an empty cache. Each command is timed whole.
"""

import argparse
import tempfile
from itertools import cycle, islice
from pathlib import Path

from commands import ACTREC, Cost, measure
from extraction import extract

from actrec.spreadsheet import as_csv
from actrec.video.paths import find_files
from actrec.video.reader import VideoReader
from actrec.video.writer import RATE, write_video


def _show(work: str, cost: Cost) -> None:
    print(f"{work}: {cost.wall_seconds:.0f} s, {cost.peak_mb:.0f} MB", flush=True)


def by_length(options: argparse.Namespace) -> None:
    frames = list(VideoReader().frames(options.clip))
    for minutes in options.minutes:
        with tempfile.TemporaryDirectory() as folder:
            videos = [Path(folder, "action", name) for name in ("one_frame.mp4", "long.mp4")]
            write_video(videos[0], frames[:1])
            write_video(videos[1], islice(cycle(frames), minutes * 60 * RATE))
            _show(f"extract, {minutes} min", extract(videos, *options.set))
            predict = (*ACTREC, "predict", options.model, videos[1], "--output-dir", folder)
            _show(f"predict, {minutes} min", measure(*predict))
            _show(f"timeline, {minutes} min", measure(*predict, "--timeline"))


def by_count(options: argparse.Namespace) -> None:
    every = find_files(options.folder.resolve())
    for count in options.videos:
        videos = [every[index * len(every) // count] for index in range(count)]
        with tempfile.TemporaryDirectory() as folder:
            table = Path(folder, "videos.csv")
            table.write_text(as_csv([("path", "label"), *((str(video), video.parent.name) for video in videos)]))
            places = f"cache_dir={folder}/cache", f"output_dir={folder}/run"
            _show(f"train, {count} videos", measure(*ACTREC, "train", table, "dataset.split=1", *places, *options.set))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    length, count = commands.add_parser("length"), commands.add_parser("count")
    for name in ("clip", "model"):
        length.add_argument(name, type=Path)
    length.add_argument("--minutes", nargs="+", type=int, default=[1, 10])
    length.add_argument("--set", nargs="+", default=["features=idt", "workers=1"])
    length.set_defaults(run=by_length)
    count.add_argument("folder", type=Path)
    count.add_argument("--videos", nargs="+", type=int, default=[90, 900])
    count.add_argument("--set", nargs="+", default=[])
    count.set_defaults(run=by_count)
    options = parser.parse_args()
    options.run(options)


if __name__ == "__main__":
    main()
