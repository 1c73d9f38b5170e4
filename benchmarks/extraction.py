"""`actrec extract` and `actrec predict`, each timed whole: start-up, hashing, decoding and writing count.

The C++ tool is not run. It takes 6.0 yardsticks a frame, where a yardstick is the CPU time of OpenCV's Farneback flow
on the same frames and one thread. That is measured before and after each run, since a shared machine's speed drifts.
"""

import tempfile
import time
from collections.abc import Iterator
from functools import partial
from itertools import islice, pairwise
from pathlib import Path

import av
import cv2
import numpy as np
from commands import ACTREC, Cost, measure
from material import Material
from timing import Row, race

import actrec
from actrec.cache.descriptors import DescriptorStore
from actrec.cache.store import Cache
from actrec.core.hardware import available_cores
from actrec.extraction.workers import one_opencv_thread
from actrec.features.base import Features
from actrec.features.dafs import DAFS
from actrec.features.idt import IDT
from actrec.video.file import VideoFile
from actrec.video.index import probe
from actrec.video.reader import MAX_SHORT_SIDE, VideoReader
from actrec.video.writer import RATE, write_video

CPP_TOOL_YARDSTICKS = 6.0
YARDSTICK_EVERY = 30
N_CLIPS = 80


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
        return measure(
            *ACTREC, "extract", "dataset=ucf101", f"dataset.root={root}", f"cache_dir={folder}/cache", *overrides
        )


def _in_yardsticks(work: str, videos: list[Path], features: str, target: float | None) -> Row:
    extract(videos[:2], f"features={features}", "workers=1")  # Numba may have to compile
    before, n_frames = yardstick(videos)
    cost = extract(videos, f"features={features}", "workers=1")
    total = n_frames * (before + yardstick(videos)[0]) / 2
    note = f"{cost.cpu_seconds / total:.3f} yardsticks, {1000 * cost.cpu_seconds / n_frames:.2f} ms a frame"
    return Row(
        f"{features}, {work}", "C++ tool, by yardstick", cost.cpu_seconds, CPP_TOOL_YARDSTICKS * total, target, note
    )


def _paths(material: Material, count: int = N_CLIPS) -> list[Path]:
    return [clip.path for clip in material.spread(count)]


def idt(material: Material) -> Iterator[Row]:
    yield _in_yardsticks("320x240", _paths(material), "idt", 20)


def idt_reference(material: Material) -> Iterator[Row]:
    yield _in_yardsticks("320x240", _paths(material, N_CLIPS // 2), "idt_reference", 5)


def other_sizes(material: Material) -> Iterator[Row]:
    """The clips are scaled, and extracted at that size. A user's 720p videos would be brought down to 240."""
    for size, count in {(160, 120): N_CLIPS, (1280, 720): N_CLIPS // 10}.items():
        with tempfile.TemporaryDirectory() as folder:
            copies = {Path(folder, "clips", f"{path.stem}.mp4"): path for path in _paths(material, count)}
            for copy, path in copies.items():
                write_video(copy, (cv2.resize(frame, size) for frame in VideoReader().frames(path)))
            yield _in_yardsticks("{}x{}".format(*size), list(copies), "idt", None)


def full_hd(material: Material) -> Iterator[Row]:
    """A user's 1080p H.264, which is brought down to 240 pixels as it is read. The peer is that reading alone."""
    reader = VideoReader(short_side=MAX_SHORT_SIDE)
    with tempfile.TemporaryDirectory() as folder, one_opencv_thread():
        video, grain = Path(folder, "clip.mp4"), np.random.default_rng(0).integers(0, 8, (1200, 1920, 3), np.uint8)
        frames = enumerate(VideoReader().frames(_paths(material, 1)[0]))
        with av.open(str(video), "w") as container:
            stream = container.add_stream("libx264", rate=RATE, options={"preset": "veryfast"})
            stream.cctx.width, stream.cctx.height, stream.cctx.bit_rate = 1920, 1080, 12_000_000
            for n, frame in frames:
                grainy = cv2.add(cv2.resize(frame, (1920, 1080)), grain[n * 7 % 120 :][:1080])
                container.mux(stream.encode(av.VideoFrame.from_ndarray(np.asarray(grainy, np.uint8), format="rgb24")))
            container.mux(stream.encode())

        def whole(features: Features) -> None:
            DescriptorStore(Cache(Path(tempfile.mkdtemp(dir=folder))), features, reader).complete(VideoFile(video))

        kinds = {"idt": IDT(), "idt_dafs": DAFS()}
        reading, *others = race(
            lambda: sum(1 for _ in reader.frames(video)), *(partial(whole, x) for x in kinds.values())
        )
        rate = 8e-6 * video.stat().st_size * RATE / reading.output
    for name, ours in zip(kinds, others, strict=True):
        note = (
            f"reading is {reading.seconds / ours.seconds:.0%} of {1000 * ours.seconds / reading.output:.1f} ms a frame"
        )
        yield Row(f"{name}, 1080p at {rate:.0f} Mbit/s", "reading alone", ours.seconds, reading.seconds, 0.5, note)


def dafs(material: Material) -> Iterator[Row]:
    videos = _paths(material, N_CLIPS // 2)
    stacked, plain, parallel = race(
        lambda: extract(videos, "features=idt_dafs", "workers=1"),
        lambda: extract(videos, "features=idt", "workers=1"),
        lambda: extract(videos, "features=idt_dafs"),
        rounds=1,
    )
    note = f"{stacked.seconds / plain.seconds:.2f} times the cost"
    yield Row("DAFS, 8 versions", "one plain extraction", stacked.seconds, plain.seconds, 1 / 2.2, note)
    yield Row(f"DAFS, {available_cores()} workers", "one worker", parallel.seconds, stacked.seconds, None)


def predict(material: Material) -> Iterator[Row]:
    """With the default model, fitted on two clips a class, on the three clips that are nearest to 7 s long."""
    clips = {clip.stratum + str(row % 2): clip for row, clip in enumerate(material.clips)}.values()
    videos = sorted((clip.path for clip in material.clips), key=lambda path: abs(probe(path).seconds - 7))[:3]
    model = actrec.fit([clip.path for clip in clips], [clip.labels for clip in clips], cache_dir=material.cache_dir)
    with tempfile.TemporaryDirectory() as folder:
        model.save(folder)
        commands = [("-c", "import torch"), *((*ACTREC, "predict", folder, video) for video in videos)]
        bare, *others = race(*(partial(measure, *command) for command in commands), rounds=5)
    for video, ours in zip(videos, others, strict=True):
        note = f"{ours.seconds / bare.seconds:.2f} times its time"
        yield Row(f"predict {video.stem}", "import torch", ours.seconds, bare.seconds, 1 / 4, note)
