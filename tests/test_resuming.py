import os
import signal
import sys
import time
from functools import partial

import psutil
import pytest

from actrec.cache.descriptors import DescriptorStore
from actrec.classifiers.hybrid import HybridClassifier
from actrec.classifiers.svm import LinearSVM
from actrec.encoders.fisher import FisherEncoder
from tests.runs import overrides, read_run, start, train
from tests.videos import write_classes

posix = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals")


def snapshot(cache):
    return {path: path.stat().st_mtime_ns for path in cache.rglob("*") if path.is_file()}


def test_a_second_run_extracts_and_fits_nothing(tiny_set, tmp_path, monkeypatch):
    first, before = train(tiny_set, tmp_path), snapshot(tmp_path / "cache")
    work = {DescriptorStore: "extract", FisherEncoder: "fit", HybridClassifier: "fit", LinearSVM: "cross_validate"}
    for owner, method in work.items():
        monkeypatch.setattr(owner, method, lambda *_, **__: pytest.fail("work was repeated"))
    assert train(tiny_set, tmp_path) == first
    assert snapshot(tmp_path / "cache") == before


def test_cache_entries_cut_short_are_made_again(tiny_set, tmp_path):
    _, first = train(tiny_set, tmp_path)
    for path in snapshot(tmp_path / "cache"):
        path.write_bytes(path.read_bytes()[:-5])
    assert train(tiny_set, tmp_path)[1] == first


def test_another_seed_or_label_is_never_served_the_old_fit(tiny_set, tmp_path):
    _, first = train(tiny_set, tmp_path)
    assert train(tiny_set, tmp_path, "seed=1")[1] != first
    (tiny_set / "train/left").rename(tiny_set / "train/x")
    (tiny_set / "train/right").rename(tiny_set / "train/left")
    (tiny_set / "train/x").rename(tiny_set / "train/right")
    assert train(tiny_set, tmp_path)[0]["score"] == pytest.approx(100 / 3)


@pytest.fixture(scope="module")
def longer_set(tmp_path_factory):
    root = tmp_path_factory.mktemp("longer")
    write_classes(root / "train", 12, n_frames=50)
    write_classes(root / "test", 2, first_seed=100)
    return root


@pytest.fixture(scope="module")
def unbroken(longer_set, tmp_path_factory):
    return train(longer_set, tmp_path_factory.mktemp("unbroken"))[1]


def wait_for(process, cache, pattern):
    while not any(cache.glob(pattern)):
        assert process.poll() is None, process.communicate()[0]
        time.sleep(0.01)


@posix
@pytest.mark.parametrize(
    ("victim", "stage", "message"),
    [
        ("parent", "descriptors", ""),
        ("parent", "vectors", ""),
        ("worker", "descriptors", "worker died"),
        ("ctrl-c", "descriptors", "Interrupted"),
    ],
)
def test_a_stopped_run_ends_and_resumes_to_the_same_scores(longer_set, unbroken, tmp_path, victim, stage, message):
    hear_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a shell's background jobs ignore it
    process = start(
        "train.py", *overrides(longer_set, tmp_path, "workers=2"), start_new_session=True, preexec_fn=hear_ctrl_c
    )
    wait_for(process, tmp_path / "cache", f"v1/{stage}/*/*")
    if victim == "parent":
        process.kill()
    elif victim == "worker":
        next(child for child in psutil.Process(process.pid).children() if "spawn_main" in str(child.cmdline())).kill()
    else:
        os.killpg(process.pid, signal.SIGINT)
    printed, _ = process.communicate(timeout=120)  # returns only once the workers have closed the pipe too
    assert process.returncode != 0
    assert message in printed
    assert not message or "Traceback" not in printed
    assert train(longer_set, tmp_path)[1] == unbroken


def test_two_runs_on_one_cache(longer_set, unbroken, tmp_path):
    runs = {name: start("train.py", *overrides(longer_set, tmp_path, f"output_dir={tmp_path / name}")) for name in "ab"}
    for name, process in runs.items():
        printed, _ = process.communicate()
        assert process.returncode == 0, printed
        assert read_run(tmp_path / name)[1] == unbroken


@posix
def test_a_full_disk_gives_a_message_and_leaves_nothing_half_written(tiny_set, tmp_path):
    resource = pytest.importorskip("resource")
    train(tiny_set, tmp_path / "warm", "experiment=fv_svm")  # so that Numba has nothing left to write

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (8192, 8192))

    process = start("extract.py", *overrides(tiny_set, tmp_path), preexec_fn=limit)
    printed, _ = process.communicate()
    assert "Error: [Errno 27] File too large" in printed
    assert "Traceback" not in printed
    assert not list((tmp_path / "cache").rglob("*.partial"))
