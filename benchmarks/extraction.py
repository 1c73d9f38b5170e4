"""The cost of `extract.py` on UCF-101 clips, in yardsticks a frame, with one worker and with two.

    python benchmarks/extraction.py DIR [--clips 80] [--rounds 3] [--features idt idt_reference]

A yardstick is the CPU time of one call of OpenCV's Farneback flow on the same frames, on one thread. It is
measured before and after each run, since a shared machine's speed drifts. The command is timed whole, on an empty
cache: start-up, hashing, decoding and writing count. Only Numba's compilation does not.
"""

import argparse
import tempfile
import time
from itertools import islice, pairwise
from pathlib import Path

import cv2
from commands import Cost, measure

from actrec.datasets.ucf101 import UCF101
from actrec.video.reader import VideoReader

CPP_TOOL_YARDSTICKS = 6.0
YARDSTICK_EVERY = 30


def lay_out(videos: list[Path], root: Path) -> None:
    """A UCF-101 root that lists just `videos`."""
    (root / "ucfTrainTestlist").mkdir(parents=True)
    (root / "UCF-101").symlink_to(videos[0].parents[1])
    for name, listed in {"trainlist01.txt": videos[1:], "testlist01.txt": videos[:1]}.items():
        (root / "ucfTrainTestlist" / name).write_text("".join(f"{path.parent.name}/{path.name}\n" for path in listed))


def yardstick(videos: list[Path]) -> tuple[float, int]:
    """The seconds for one call, over a sample of the pairs of frames, and the number of frames."""
    cv2.setNumThreads(1)
    seconds, calls, n_frames = 0.0, 0, 0
    for video in videos:
        frames = [cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in VideoReader().frames(video)]
        n_frames += len(frames)
        for previous, current in islice(pairwise(frames), 0, None, YARDSTICK_EVERY):
            start = time.process_time()
            cv2.calcOpticalFlowFarneback(previous, current, None, 0.5, 3, 15, 3, 5, 1.2, 0)
            seconds += time.process_time() - start
            calls += 1
    return seconds / calls, n_frames


def extract(videos: list[Path], *overrides: str) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        lay_out(videos, root := Path(folder, "data"))
        return measure("extract.py", "dataset=ucf101", f"dataset.root={root}", f"cache_dir={folder}/cache", *overrides)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("root", type=Path, help="UCF-101, or a part of it, as published")
    parser.add_argument("--clips", type=int, default=80, help="how many to take, evenly spaced")
    parser.add_argument("--features", nargs="+", default=["idt"])
    parser.add_argument("--workers", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=1, help="how often to repeat it all")
    parser.add_argument("--set", nargs="+", default=[], help="further overrides")
    arguments = parser.parse_args()
    every = sorted(clip.path for clip in UCF101(root=arguments.root).read().clips)
    count = min(arguments.clips, len(every))
    videos = [every[index * len(every) // count] for index in range(count)]
    for features in arguments.features:
        extract(videos[:2], f"features={features}", *arguments.set, "workers=1")
    unit, n_frames = yardstick(videos)
    print(f"{count} clips, {n_frames:,} frames")
    print("features       workers  wall s  CPU ms/frame  yardstick ms  yardsticks  vs C++  speed-up  peak MB")
    for features in arguments.features * arguments.rounds:
        walls = []
        for workers in arguments.workers:
            wall, cpu, peak = extract(videos, f"features={features}", *arguments.set, f"workers={workers}")
            before, (unit, _) = unit, yardstick(videos)
            walls.append(wall)
            frame_ms, stick_ms = 1000 * cpu / n_frames, 1000 * (before + unit) / 2
            print(
                f"{features:14} {workers:7} {wall:7.1f} {frame_ms:13.2f} {stick_ms:13.2f} {frame_ms / stick_ms:11.3f}"
                f" {CPP_TOOL_YARDSTICKS * stick_ms / frame_ms:6.1f}x {walls[0] / wall:8.2f}x {peak:8.0f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
