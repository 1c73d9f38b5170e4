"""A worker's memory and time as a video grows longer.

python benchmarks/long_video.py CLIP [--minutes 1 10] [--set features=idt workers=1]

The clip is repeated to each length, and extracted with those overrides.
"""

import argparse
import tempfile
from itertools import cycle, islice
from pathlib import Path

from extraction import extract

from actrec.video.reader import VideoReader
from actrec.video.writer import RATE, write_video


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clip", type=Path)
    parser.add_argument("--minutes", nargs="+", type=int, default=[1, 10])
    parser.add_argument("--set", nargs="+", default=["features=idt", "workers=1"])
    arguments = parser.parse_args()
    frames = list(VideoReader().frames(arguments.clip))
    for minutes in arguments.minutes:
        with tempfile.TemporaryDirectory() as folder:
            videos = [Path(folder, "action", name) for name in ("one_frame.mp4", "long.mp4")]
            write_video(videos[0], frames[:1])
            write_video(videos[1], islice(cycle(frames), minutes * 60 * RATE))
            cost = extract(videos, *arguments.set)
        print(f"{minutes} min: {cost.wall_seconds:.0f} s, {cost.peak_mb:.0f} MB", flush=True)


if __name__ == "__main__":
    main()
