"""Live prediction: how soon a label comes, whether the lag grows, and how it compares with a file's timeline.

    python benchmarks/live.py delay WEIZMANN FOLDER [--source pipe|http] [--minutes 2] [--restart-at SECONDS]
    python benchmarks/live.py accuracy TABLE [--cache-dir DIR] [--recordings 1]

`delay` enlarges Weizmann's clips to 640x480 at 30 frames a second, and trains a default model on six people, in the
folder. It then plays the other three's clips in real time, each after two still seconds, to `actrec predict --live` on
one core. The HTTP server runs on loopback, and may be killed and started again.
`accuracy` leaves each group of a table out in turn, and follows so many of its recordings with that fold's model.
"""

import argparse
import json
import multiprocessing
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import count
from pathlib import Path
from threading import Thread
from typing import Any

import av
import numpy as np
import psutil
from commands import ACTREC
from other_forms import UNSEEN

import actrec
from actrec import api
from actrec.datasets.table import Table
from actrec.evaluation.timelines import Judged, TimelineResult
from actrec.temporal.timeline import Timeline
from actrec.training.recordings import RecordingExperiment
from actrec.video.paths import find_files
from actrec.video.reader import VideoReader
from actrec.video.writer import write_video

RATE, STILL_FRAMES, START_UP_SECONDS = 30, 60, 12


def _enlarged(video: Path) -> list[np.ndarray]:
    frames = VideoReader(short_side=512, rate=RATE).frames(video)
    return [frame[16:496].copy() for frame in frames]


def prepare(root: Path, folder: Path) -> None:
    """The model, a loop to play, and the loop's actions as a class, a first frame and a length."""
    actions, first = [], 0
    with av.open(str(folder / "loop.ts"), "w") as container:
        stream = container.add_stream("libx264", RATE, {"tune": "zerolatency", "preset": "veryfast", "g": "30"})
        stream.cctx.width, stream.cctx.height = 640, 480
        for video in find_files(root):
            frames = _enlarged(video)
            if video.name.partition("_")[0] not in UNSEEN:
                write_video(folder / "clips" / video.parent.name / f"{video.stem}.mp4", frames, rate=RATE)
                continue
            for frame in [*frames[:1] * STILL_FRAMES, *frames]:
                container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
            actions.append((video.parent.name, first + STILL_FRAMES, len(frames)))
            first += STILL_FRAMES + len(frames)
        container.mux(stream.encode())
    actrec.fit(folder / "clips", cache_dir=folder / "cache").save(folder / "model")
    (folder / "actions.json").write_text(json.dumps(actions))


def play(folder: Path, output: Any, began: float) -> None:
    """The loop, for ever. Frame n is sent n / RATE seconds after `began`, and earlier ones are not sent at all."""
    with av.open(str(folder / "loop.ts")) as source, av.open(output, "w", "mpegts", {"flush_packets": "1"}) as sink:
        packets = [packet for packet in source.demux(video=0) if packet.size]
        stream = sink.add_stream_from_template(source.streams.video[0])
        for number in count(max(round((time.time() - began) * RATE), 0)):
            time.sleep(max(began + number / RATE - time.time(), 0))
            packet = av.Packet(bytes(own := packets[number % len(packets)]))
            packet.pts = packet.dts = number
            packet.stream, packet.time_base, packet.is_keyframe = stream, Fraction(1, RATE), own.is_keyframe
            sink.mux(packet)


def serve(folder: Path, port: int, began: float) -> None:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response(200)
            self.end_headers()
            play(folder, self.wfile, began)

    HTTPServer(("127.0.0.1", port), Handler).serve_forever()


def _delays(
    folder: Path, lines: list[tuple[float, str | None]], seconds: float
) -> Iterator[tuple[float, float, float]]:
    """For each action: when it began, and the seconds until any label, and until the right one."""
    actions = json.loads((folder / "actions.json").read_bytes())
    for lap in count():
        for label, first, length in actions:
            if (start := (lap * sum(actions[-1][1:]) + first) / RATE) + (length + STILL_FRAMES) / RATE > seconds:
                return
            own = [(at - start, said) for at, said in lines if said and 0 < at - start < (length + STILL_FRAMES) / RATE]
            yield (
                start,
                min((x for x, _ in own), default=np.inf),
                min((x for x, said in own if said == label), default=np.inf),
            )


def delay(options: argparse.Namespace) -> None:
    if not ((folder := options.folder) / "actions.json").exists():
        folder.mkdir(parents=True, exist_ok=True)
        prepare(options.data, folder)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port, began, lines = probe.getsockname()[1], time.time() + START_UP_SECONDS, []

    def server() -> Any:
        (
            process := multiprocessing.get_context("spawn").Process(
                target=serve, args=(folder, port, began), daemon=True
            )
        ).start()
        return process

    is_http, core = options.source == "http", max(os.sched_getaffinity(0))
    serving = server() if is_http else None
    time.sleep(START_UP_SECONDS - 4)
    command = [sys.executable, *ACTREC, "predict", folder / "model", f"http://127.0.0.1:{port}/" if is_http else "-"]
    follower: Any = subprocess.Popen(
        [*command, "--live", "--json"],
        bufsize=0,  # Python's own buffer would hold back over a second of the video
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        preexec_fn=lambda: os.sched_setaffinity(0, {core}),
    )
    began += 0 if is_http else START_UP_SECONDS

    def listen() -> None:
        for row in map(json.loads, follower.stdout):
            lines.append((time.time() - began, row["label"]))
            if row.get("note") not in (None, "no action", "unlike every class"):
                print(f"at {lines[-1][0]:.1f} s: {row['note']}", flush=True)

    Thread(target=listen, daemon=True).start()
    if not is_http:
        Thread(target=play, args=(folder, follower.stdin, began), daemon=True).start()
    watched, sizes, seconds = psutil.Process(follower.pid), [], 60 * options.minutes
    while (now := time.time() - began) < seconds:
        if serving and options.restart_at and now > options.restart_at:
            serving.kill()
            time.sleep(3)
            serving, options.restart_at = server(), None
        sizes.append(watched.memory_info().rss / 1e6)
        time.sleep(1)
    load = sum(watched.cpu_times()[:2]) / seconds
    found = np.array([each for each in _delays(folder, lines, seconds) if each[0] > START_UP_SECONDS * is_http])
    for name, part in (
        ("all", found),
        ("first third", found[: len(found) // 3]),
        ("last third", found[-len(found) // 3 :]),
    ):
        within = (part[:, 1:] <= 1.5).sum(0)
        print(
            f"{name}: {len(part)} actions; a label after {np.median(part[:, 1]):.2f} s (median); within 1.5 s, "
            f"{within[0]} have one and {within[1]} the right one"
        )
    print(
        f"{sizes[len(sizes) // 5]:.0f} MB after a fifth of the time, {sizes[-1]:.0f} at the end; {load:.2f} of a core",
        flush=True,
    )
    follower.kill()
    os._exit(0) if not serving else serving.kill()


def _followed(model: actrec.Recognizer, video: Path, rate: float) -> Timeline:
    changes = list(model.stream(VideoReader().frames(video), rate=rate))
    shown = model.task.targets(change.labels for change in changes[:-1])
    return Timeline(np.array([change.start for change in changes]), shown, shown.astype(float))


def accuracy(options: argparse.Namespace) -> None:
    source, settings = (
        Table(root=options.data, gaps="ignore", folds="groups"),
        api.Settings(cache_dir=options.cache_dir),
    )
    experiment, offline, live = api.build(source, settings), [], []
    assert isinstance(experiment, RecordingExperiment)
    for fold, model in experiment.models_of_folds(settings.classifier):
        for stretch in fold.test[: options.recordings]:
            with model.watching([stretch.recording.video]) as (watched,):
                offline.append(Judged(stretch, watched.timeline()))
            live.append(Judged(stretch, _followed(model, stretch.recording.video.path, stretch.recording.info.rate)))
    for name, judged in (("offline", offline), ("live", live)):
        result = TimelineResult(experiment.checked_videos.dataset.task, judged)
        print(f"{name}: {result.headline}. {result.details}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", choices=("delay", "accuracy"))
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--source", choices=("pipe", "http"), default="pipe")
    parser.add_argument("--minutes", type=float, default=2)
    parser.add_argument("--restart-at", type=float)
    parser.add_argument("--cache-dir", type=Path, default=Path("cache"))
    parser.add_argument("--recordings", type=int)
    options = parser.parse_args()
    (delay if options.work == "delay" else accuracy)(options)


if __name__ == "__main__":
    main()
