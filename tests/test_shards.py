"""Multiruns over Hydra's launchers."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
import torch

from actrec.cache.descriptors import DescriptorStore
from actrec.cache.fitted import cached_tensors
from actrec.cache.store import Cache
from actrec.cli.shard import Shard
from actrec.sweep.group import VectorGroup
from tests.runs import overrides, start
from tests.test_sweeps import GRID, spy, sweep


def results(folder):
    names = ("sweep.csv", "predictions.csv", "model/weights.safetensors")
    return [(folder / "run" / name).read_bytes() for name in names]


@pytest.mark.parametrize("extra", [["dataset.split=all"], ["dataset.split=1", "cache_descriptors=false"]])
def test_shards_divide_each_phase_and_leave_nothing_to_the_next(tiny_set, tmp_path, monkeypatch, extra):
    """Hydra's basic launcher runs them in turn, in this process."""
    grid = [*GRID, *extra, "trainer.max_epochs=2", "classifier.depth=2"]
    sweep(tiny_set / "train", tmp_path / "whole", *grid)
    jobs = spy(monkeypatch, Shard, "train", lambda self, phase: (phase, self._share.number))
    extracted = spy(monkeypatch, DescriptorStore, "writing", lambda *_: jobs[-1])
    trained = spy(monkeypatch, VectorGroup, "_run", lambda *_: jobs[-1])
    sweep(tiny_set / "train", tmp_path, *grid, "shards=3")
    assert results(tmp_path) == results(tmp_path / "whole")
    assert set(extracted) == {("extract", number) for number in range(3)}
    assert set(trained) == {("train", number) for number in range(3)}
    assert extra != ["dataset.split=all"] or len(extracted) == 15


def test_jobs_that_want_one_entry_compute_it_once(tmp_path):
    cache, calls = Cache(tmp_path), []

    def compute():
        calls.append(time.sleep(0.2))
        return {"x": torch.ones(1)}

    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(lambda _: cached_tensors(cache, cache.path("fitted", "key"), compute), range(3)))
    assert (len(calls), [float(each["x"]) for each in found]) == (1, [1, 1, 1])


@pytest.mark.skipif(sys.platform == "win32", reason="submitit needs POSIX signals")
def test_after_a_shard_is_killed_a_rerun_gives_one_processs_result(tiny_set, tmp_path):
    sweep(tiny_set, tmp_path / "whole", *GRID)
    command = ["-m", *overrides(tiny_set, tmp_path, *GRID, "hydra/launcher=submitit_local", "shards=2")]
    first = start("train.py", *command)
    while not any((tmp_path / "cache").glob("*/descriptors/*/*")):
        assert first.poll() is None, first.stdout.read()
        time.sleep(0.005)
    jobs = [
        job for job in psutil.Process(first.pid).children(recursive=True) if "submitit.core._submit" in job.cmdline()
    ]
    jobs[0].kill()
    assert "the same command resumes" in (said := first.communicate(timeout=200)[0]), said
    assert first.returncode
    assert "Traceback" not in said.partition("The launcher says")[0]
    second = start("train.py", *command)
    said = second.communicate(timeout=300)[0]
    assert second.returncode == 0, said
    assert results(tmp_path) == results(tmp_path / "whole")


def test_joblib_shards_extraction_with_workers_of_its_own(tiny_set, tmp_path):
    settings = ["features=idt", "hydra/launcher=joblib", "hydra.launcher.n_jobs=2", "workers=2"]
    said = start("extract.py", "-m", *overrides(tiny_set, tmp_path, *settings)).communicate(timeout=200)[0]
    assert "descriptors of 21 videos" in said, said
    assert "Extracting 10 of 10 videos" in said
    assert "Extracting 11 of 11 videos" in said
