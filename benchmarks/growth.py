"""How time and memory grow with a video's length, and with the number of videos.

    python benchmarks/growth.py length CLIP MODEL [--minutes 1 10] [--set features=idt workers=1]
    python benchmarks/growth.py count FOLDER [--videos 90 900] [--set experiment=fv_svm]
    python benchmarks/growth.py segments CLIP [--segments 200 2000]
    python benchmarks/growth.py copies CLIP [--videos 1000 10000]

`length` repeats the clip, then extracts it with those overrides, and labels it with the model. `count` trains on so
many of the videos in a folder of class folders, from an empty cache. `segments` extracts so many seconds of one
recording, each as a segment. Each of those commands is timed whole. `copies` times the reading of class folders that
hold so many short cuts of the clip, of which one in a hundred has a resized copy.
"""

import argparse
import tempfile
import time
from collections.abc import Iterable
from itertools import cycle, islice, product
from pathlib import Path

import av
import cv2
import numpy as np
from commands import ACTREC, Cost, measure
from extraction import extract

from actrec.core.remembered import SETTLED_SECONDS
from actrec.core.spreadsheet import as_csv
from actrec.datasets.folder import Folder
from actrec.video.paths import find_files
from actrec.video.reader import VideoReader
from actrec.video.writer import RATE, write_video


def _show(work: str, cost: Cost) -> None:
    print(f"{work}: {cost.wall_seconds:.1f} s, {cost.peak_mb:.0f} MB", flush=True)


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


def _encode(path: Path, frames: Iterable[np.ndarray], parameters: str = "") -> None:
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=RATE, options={"preset": "veryfast", "x264-params": parameters})
        for number, frame in enumerate(frames):
            if not number:
                stream.cctx.height, stream.cctx.width = frame.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        container.mux(stream.encode())


def by_segments(options: argparse.Namespace) -> None:
    frames = list(VideoReader().frames(options.clip))
    forms = {
        "MP4": ("a.mp4", ""),
        "AVI with B-frames": ("a.avi", ""),
        "one key frame": ("a.mp4", "keyint=infinite:scenecut=0"),
    }
    for (form, (name, parameters)), count in product(forms.items(), options.segments):
        with tempfile.TemporaryDirectory() as folder:
            _encode(Path(folder, name), islice(cycle(frames), count * RATE), parameters)
            rows = [(name, "ab"[second % 2], second, second + 1) for second in range(count)]
            (table := Path(folder, "t.csv")).write_text(as_csv([("path", "label", "start", "end"), *rows]))
            _show(
                f"{form}, {count} segments",
                measure(*ACTREC, "extract", table, "dataset.cut=true", "features=idt", f"cache_dir={folder}/cache"),
            )


def by_copies(options: argparse.Namespace) -> None:
    frames = np.array(list(VideoReader().frames(options.clip)))
    for count in options.videos:
        with tempfile.TemporaryDirectory() as folder:
            for number, random in enumerate(map(np.random.default_rng, range(count))):
                start, top, left = random.integers(np.subtract(frames.shape[:3], (20, 64, 64)))
                cut = np.rot90(frames[start : start + 20, top : top + 64, left : left + 64], number, (1, 2))
                write_video(path := Path(folder, "ab"[number % 2], f"{number}.mp4"), cut.copy())
                if number % 100 == 0:
                    _encode(path.with_suffix(".mkv"), (cv2.resize(frame, (96, 96)) for frame in cut))
            time.sleep(SETTLED_SECONDS)
            began, clips = time.perf_counter(), Folder(root=Path(folder)).read().clips
            seconds, originals = time.perf_counter() - began, {clip.path: clip.original for clip in clips}
            found = sum(
                own != "" and own == originals[path.with_suffix(".mp4")]
                for path, own in originals.items()
                if path.suffix == ".mkv"
            )
            print(f"{count} videos: {seconds:.1f} s, and {found} of {len(clips) - count} copies found", flush=True)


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
    for name, run, sizes, default in (
        ("segments", by_segments, "--segments", [200, 2000]),
        ("copies", by_copies, "--videos", [1000, 10000]),
    ):
        command = commands.add_parser(name)
        command.add_argument("clip", type=Path)
        command.add_argument(sizes, nargs="+", type=int, default=default)
        command.set_defaults(run=run)
    options = parser.parse_args()
    options.run(options)


if __name__ == "__main__":
    main()
