import sys
import time

import tqdm

from actrec.core import progress
from actrec.extraction.workers import Job, frame_bar


def test_a_log_gets_a_line_now_and_then_however_many_stages_there_are(capsys, monkeypatch):
    now = [0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    monkeypatch.setattr(progress._Lines, "due", progress.FIRST_LINE_SECONDS)
    for stage in range(10):
        for _ in progress.progress_bar(range(10), title=f"Stage {stage}", mininterval=0, miniters=1):
            now[0] += 1
    lines = capsys.readouterr().err.split("\n")
    assert [line.partition(" after")[0] for line in lines] == [*(f"Stage {n}: 100 %" for n in (0, 3, 6, 9)), ""]


def test_a_terminal_gets_a_bar(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert list(progress.progress_bar(range(3), title="Work")) == [0, 1, 2]
    assert "\rWork: 100%|" in capsys.readouterr().err


def test_the_time_left_leaves_out_a_slow_start(capsys, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    monkeypatch.setattr(tqdm.std, "time", lambda: now[0])
    monkeypatch.setattr(progress._Lines, "due", 65)
    with frame_bar([Job(None, 6200, None)], "Extracting") as advance:
        for seconds in [30, 30, *[1] * 6]:  # two compiling steps, and then 100 frames a second
            now[0] += seconds
            advance(100)
    assert capsys.readouterr().err == "Extracting: 11 % after 00:05, 00:55 left\n"
