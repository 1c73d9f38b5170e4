"""Timelines on recordings that are joined from Weizmann's clips, and what timelines cost.

    python benchmarks/recordings.py joined WEIZMANN [--keep DIR] [--set seed=1]
    python benchmarks/recordings.py growth TABLE [--recordings 3 30] [--set dataset.gaps=ignore]
    python benchmarks/recordings.py timeline MODEL RECORDING

`joined` makes a recording of each person's clips, in a random order and with noisy pauses. The pauses are annotated as
`rest`, and two classes are not annotated. It leaves each person out in turn. `growth` trains on so many of a table's
recordings, from an empty cache. `timeline` times the whole command.
"""

import argparse
import csv
import json
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from commands import ACTREC, measure

from actrec.core.spreadsheet import as_csv
from actrec.video.file import VideoFile
from actrec.video.paths import find_files
from actrec.video.reader import VideoReader
from actrec.video.writer import RATE, write_video

NOISE_LEVELS = 2


def join_clips(root: Path, folder: Path, unannotated: list[str]) -> Path:
    """Return the table."""
    clips, rng = defaultdict(list), np.random.default_rng(0)
    rows: list[tuple[object, ...]] = [("path", "label", "group", "start", "end")]
    for video in find_files(root):
        clips[video.name.partition("_")[0]].append(video)
    for person, own in clips.items():
        frames: list[np.ndarray] = []
        for video in (own[index] for index in rng.permutation(len(own))):
            moving = list(VideoReader().frames(video))
            noise = rng.normal(
                0, NOISE_LEVELS, (int(rng.uniform(1, 3) * RATE * (rng.random() < 0.6)), *moving[0].shape)
            )
            for label, part in (
                (video.parent.name, moving),
                ("rest", list((moving[-1] + noise).clip(0, 255).astype(np.uint8))),
            ):
                if part and label not in unannotated:
                    rows.append((f"{person}.mp4", label, person, len(frames) / RATE, (len(frames) + len(part)) / RATE))
                frames += part
        write_video(folder / f"{person}.mp4", frames)
    (table := folder / "labels.csv").write_text(as_csv(rows))
    return table


def train(table: Path, folder: Path, *overrides: str) -> str:
    cost = measure(*ACTREC, "train", table, f"cache_dir={folder}/cache", f"output_dir={folder}/run", *overrides)
    return f"{cost.wall_seconds:.0f} s, {cost.cpu_seconds:.0f} CPU s, {cost.peak_mb:.0f} MB"


def joined(options: argparse.Namespace, folder: Path) -> None:
    folder = options.keep or folder
    print(train(join_clips(options.data, folder, options.unannotated), folder, "dataset.folds=groups", *options.set))
    timeline = json.loads((folder / "run/metrics.json").read_bytes())["timeline"]
    print(", ".join(f"{name} {timeline[name]:.1f}" for name in timeline["intervals"]))
    for row in timeline["per_class"]:
        print(f"{row['name'] or 'background':12}{row['recall']:6.1f} % of {row['seconds']:.0f} s")


def growth(options: argparse.Namespace, folder: Path) -> None:
    with options.data.open(newline="") as file:
        rows = [row | {"path": str(options.data.resolve().parent / row["path"])} for row in csv.DictReader(file)]
    every = sorted({row["path"] for row in rows})
    for count in options.recordings:
        kept, own = {every[index * len(every) // count] for index in range(count)}, folder / str(count)
        own.mkdir()
        (own / "labels.csv").write_text(as_csv([rows[0], *(row.values() for row in rows if row["path"] in kept)]))
        minutes = sum(VideoFile(Path(path)).whole.seconds for path in kept) / 60
        print(f"{count} recordings, {minutes:.1f} min: {train(own / 'labels.csv', own, *options.set)}", flush=True)


def timeline(options: argparse.Namespace, folder: Path) -> None:
    cost = measure(*ACTREC, "predict", options.data, options.recording, "--timeline", "--output-dir", folder)
    seconds = VideoFile(options.recording).whole.seconds
    print(f"{cost.wall_seconds:.1f} s for {seconds:.0f} s: {cost.wall_seconds / seconds:.3f}, {cost.peak_mb:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", choices=(works := {each.__name__: each for each in (joined, growth, timeline)}))
    parser.add_argument("data", type=Path)
    parser.add_argument("recording", type=Path, nargs="?")
    parser.add_argument("--keep", type=Path, help="a folder for the joined recordings and their run")
    parser.add_argument("--unannotated", nargs="+", default=["jack", "skip"])
    parser.add_argument("--recordings", nargs="+", type=int, default=[3, 30])
    parser.add_argument("--set", nargs="+", default=[])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        works[options.work](options, Path(folder))


if __name__ == "__main__":
    main()
