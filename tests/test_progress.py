import sys
import time

from actrec.core import progress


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
