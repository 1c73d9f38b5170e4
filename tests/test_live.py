"""Live prediction: from an iterable, a pipe, a server on loopback and a stand-in for a camera."""

import json
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import actrec
from actrec.cache.descriptors import DescriptorStore
from actrec.cache.store import Cache
from actrec.core.addresses import without_secrets
from actrec.core.errors import ActrecError
from actrec.core.streams import Fed, shared
from actrec.features.dafs import DAFS
from actrec.features.idt import IDT
from actrec.features.transforms import Zoom
from actrec.model.live.following import follow
from actrec.model.live.rows import LiveRows
from actrec.video.file import VideoFile
from actrec.video.live import Break, LiveSource, Shot, keeping_up, shots_of
from actrec.video.reader import VideoReader
from actrec.video.writer import write_video as write_exactly
from tests.runs import call
from tests.videos import moving_patch, recording, write_video

RELEASE = Path(__file__).parent / "release"
SCRIPT = [("rest", 25), ("left", 40), ("rest", 30), ("down", 40)]
MAIN = [sys.executable, "-c", "from actrec.cli.main import main; main()"]


@pytest.fixture(scope="module")
def stream(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("stream") / "stream.ts", recording(SCRIPT))


def test_a_label_comes_soon_after_an_action_begins_and_the_end_closes_the_last(model):
    taken, found = [], []
    for change in model.stream(taken.append(frame) or frame for frame in recording(SCRIPT)):
        found.append((change, len(taken) / 25))
    assert [(each.label, each.note) for each, _ in found] == [
        (None, "no action"),
        ("left", None),
        (None, "no action"),
        ("down", None),
        (None, "the end"),
    ]
    assert [each.start for each, _ in found] == pytest.approx([0, 1, 2.6, 3.8, 5.4], abs=0.2)
    assert all(at - each.start < 1.2 for each, at in found)
    assert sum(found[1][0].scores.values()) == pytest.approx(1)


def test_live_descriptors_are_those_of_the_file_so_far(tmp_path):
    frames = recording([("left", 50)])
    write_exactly(path := tmp_path / "a.nut", frames[:40], lossless=True)
    features = DAFS(extractor=IDT(), strides=(1, 2), mirror=True, transforms=(Zoom(),))
    (store := DescriptorStore(Cache(tmp_path), features, VideoReader(), window=40)).complete(video := VideoFile(path))
    live = LiveRows(store, video.whole)
    for number, frame in enumerate(frames, start=1):
        live.push(frame)
        if number in {30, 40}:  # looking must change nothing
            found = live.between(range(5, number), 0, 100)
    live.close()
    for ours, expected in zip(found, store.between(video, range(5, 40), 0, 100), strict=True):
        assert len(ours) > 100
        np.testing.assert_array_equal(ours, expected)


@pytest.mark.parametrize("name", ["dafs_hybrid_pca_bag", "fusion_best", "hfv_svm", "pyramid_gaussian"])
def test_released_models_follow_a_stream(name):
    model, frames = (
        actrec.Recognizer.load(RELEASE / "models" / name),
        list(VideoReader().frames(RELEASE / "videos/clips/train/down/0.mp4")),
    )
    changes = list(model.stream([*frames, *(np.roll(frames[-1], step, 0) for step in range(1, 3))] * 3))
    assert (changes[-1].note, changes[-1].start) == ("the end", pytest.approx(3 * (len(frames) + 2) / 25))
    assert any(each.label and sum(each.scores.values()) == pytest.approx(1) for each in changes)


def test_what_is_kept_does_not_grow_and_no_thread_is_left(model, monkeypatch):
    sizes, threads, between = [], threading.active_count(), LiveRows.between

    def measured(rows, *arguments):
        sizes.append(sum(len(own.rows) for _, own in rows._versions))
        return between(rows, *arguments)

    monkeypatch.setattr(LiveRows, "between", measured)
    list(model.stream(recording([("left", 50)]) * 18))
    time.sleep(0.1)
    assert max(sizes[-20:]) < 1.1 * max(sizes[: len(sizes) // 2])
    assert threading.active_count() <= threads


def test_a_break_or_a_new_size_begins_a_new_run(model):
    small, large = recording([("left", 30)]), [cv2.resize(frame, (200, 160)) for frame in recording([("down", 30)])]
    later = [shot._replace(second=shot.second + 10) for shot in shots_of(small, 25)]
    last = [shot._replace(second=shot.second + 11.2) for shot in shots_of(large, 25)]
    found = follow(model, [*shots_of(small, 25), Break("lost"), *later, *last])
    assert [(each.start, each.label or each.note) for each in found] == [
        (0, "left"),
        (1.2, "lost"),
        (10, "left"),
        (11.2, "down"),
        (12.4, "the end"),
    ]


@pytest.mark.parametrize(("cost", "skips"), [(0.03, False), (0.06, True)])
def test_a_slow_reader_skips_whole_stretches_and_its_lag_stays_bounded(cost, skips):
    now, lags, breaks = [0.0], [], 0

    def arrivals():
        for second in np.arange(2000) / 25:
            waited, now[0] = now[0] < second, max(now[0], second)
            yield Shot(second, None, None), waited

    for item in keeping_up(arrivals(), lambda: now[0]):
        breaks += isinstance(item, Break)
        lags += [] if isinstance(item, Break) else [now[0] - item.second]
        now[0] += cost
    assert max(lags) < 1.6
    assert (10 < breaks < 30) if skips else (breaks, len(lags)) == (0, 2000)


@contextmanager
def serving(content, port=0):
    """Each client gets the bytes, and is then cut off."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if "missing" not in self.path else 404)
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", port), Handler) as server:
        threading.Thread(target=partial(server.serve_forever, 0.05), daemon=True).start()
        yield server.server_port
        server.shutdown()


def test_it_connects_again_and_ctrl_c_closes_the_segment_and_the_video_with_no_password(run, stream, tmp_path):
    def until(wanted):
        while wanted not in (rows[-1]["label"], rows[-1].get("note")):
            rows.append(json.loads(process.stdout.readline()))

    with serving(stream.read_bytes()) as port:
        options = ["--live", "--json", "--save=video", f"--output-dir={tmp_path}"]
        address, rows = f"http://ann:hunter2@127.0.0.1:{port}/video?key=hunter2", [{"label": "", "start": 0}]
        process = subprocess.Popen(
            [*MAIN, "predict", run, address, *options], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )
        until("the source was lost")
    time.sleep(1.5)
    with serving(stream.read_bytes(), port):
        until("down")
        process.send_signal(signal.SIGINT)
        until("the end")
    logged = process.communicate()[1]
    assert (process.returncode, rows[1]["path"]) == (0, f"http://127.0.0.1:{port}")
    assert [row["start"] for row in rows] == sorted(row["start"] for row in rows)
    assert "hunter2" not in logged + str(rows)
    assert b"hunter2" not in (tmp_path / "live.labelled.mp4").read_bytes()
    assert VideoFile(tmp_path / "live.labelled.mp4").whole.frames > 135


def test_a_pipe_is_read_to_its_end(run, stream):
    done = subprocess.run(
        [*MAIN, "predict", run, "-", "--live", "--csv"], input=stream.read_bytes(), capture_output=True, check=True
    )
    rows = [line.split(",") for line in done.stdout.decode().splitlines()[1:]]
    assert [row[2] or row[4] for row in rows] == ["no action", "left", "no action", "down", "the end"]


def test_errors_name_the_source_but_never_its_password(run, capsys):
    with (
        serving(b"") as port,
        pytest.raises(ActrecError, match=rf"^Cannot read http://127.0.0.1:{port}: .*404") as caught,
    ):
        list(LiveSource(f"http://ann:hunter2@127.0.0.1:{port}/missing"))
    assert "hunter2" not in str(caught.value)
    for arguments in ([], ["--live", "--window"]):
        with pytest.raises(SystemExit):
            call("predict", str(run), *arguments, "rtsp://ann:hunter2@127.0.0.1/x")
        assert "hunter2" not in capsys.readouterr().err


@pytest.mark.parametrize("address", ["ann:se/c@ret@cam:554/a", "cam:554/user=ann&password=secret", "cam:554?p=secret"])
def test_an_address_is_shown_as_its_host(address):
    assert without_secrets(f"rtsp://{address}") == "rtsp://cam:554"


def test_a_cameras_frames_become_rgb_and_it_is_opened_again(monkeypatch):
    class Camera:
        def __init__(self, number):
            self.left, self.isOpened, self.get, self.release = 2, lambda: number == 1, lambda _: 30, lambda: None

        def read(self):
            time.sleep(0.01)
            self.left -= 1
            return self.left >= 0, np.full((40, 60, 3), (255, 0, 0), np.uint8)

    monkeypatch.setattr(cv2, "VideoCapture", Camera)
    items = [item for item, _ in zip(LiveSource("1"), range(4), strict=False)]
    assert list(map(type, items)) == [Shot, Shot, Break, Shot]
    assert items[0].picture((20, 30))[0, 0].tolist() == [0, 0, 255]
    with pytest.raises(ActrecError, match="Cannot read camera 0"):
        list(LiveSource("0"))


@given(st.lists(st.integers(0, 2), max_size=30))
def test_shared_readers_each_get_every_item_in_any_order(turns):
    readers, found = shared(range(8), 3), [[], [], []]
    for turn in turns:
        found[turn] += [item for item in [next(readers[turn], None)] if item is not None]
    assert [[*own, *reader] for own, reader in zip(found, readers, strict=True)] == [list(range(8))] * 3


def test_fed_work_runs_only_as_far_as_its_items_and_its_errors_come_back():
    fed = Fed(lambda items: (a / b for a, b in zip(items, items, strict=False)))
    assert [fed.give(item) for item in (6, 3, 1)] == [[], [2], []]
    with pytest.raises(ZeroDivisionError):
        fed.give(0)


def test_frames_of_the_wrong_kind_are_refused(model):
    with pytest.raises(ActrecError, match="uint8 RGB"):
        list(model.stream(np.float32(moving_patch((2, 0)))))
