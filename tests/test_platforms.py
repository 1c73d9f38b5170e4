"""Other systems, containers, clusters and versions of the libraries, as far as they can be imitated."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import huggingface_hub
import numpy as np
import pytest
import timm
import torch
import wandb
from PIL import Image
from submitit.core.utils import UncompletedJobError

import actrec
from actrec.cache.store import Cache
from actrec.classifiers.hybrid import HybridClassifier
from actrec.core import hardware, linalg
from actrec.core.errors import ActrecError
from actrec.core.settings import describe, rebuild
from actrec.core.task import Task
from actrec.datasets.hmdb import HMDB51
from actrec.evaluation.results import Outcome, Result, SplitResult
from actrec.evaluation.tracking import WandbTracker
from actrec.extraction import workers
from actrec.features.deep.image import TimmModel
from actrec.features.deep.weights import repository_file
from actrec.lightning import fitting
from actrec.sweep.trials import TrialRunner
from tests.runs import CHECKOUT, train
from tests.test_classifiers import blobs, fitted
from tests.test_datasets import touch
from tests.test_groups import small
from tests.videos import texture


def test_a_lock_that_cannot_be_deleted_while_open_is_no_obstacle(tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError

    monkeypatch.setattr(Path, "unlink", refuse)
    with Cache(tmp_path).locked(tmp_path / "entry"):
        assert list(tmp_path.rglob("*.lock"))


def test_windows_gets_no_more_processes_than_it_takes(monkeypatch):
    monkeypatch.setattr(workers, "ProcessPoolExecutor", lambda number, *_: number)
    monkeypatch.setattr(sys, "platform", "win32")
    assert workers._pool(128, True, None) == 61


def test_cores_follow_a_quota_and_slurm(monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 6)
    monkeypatch.delenv("SLURM_CPUS_PER_TASK", raising=False)
    assert hardware.available_cores() == 6
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "4")
    assert hardware.available_cores() == 4


@pytest.mark.parametrize(
    ("groups", "files", "variables"),
    [
        ("0::/", {"memory.max": 2**30}, {}),
        ("0::/job/step", {"job/memory.max": 2**30, "job/step/memory.max": "max"}, {}),
        ("5:cpu:/x\n4:memory:/docker/a", {"memory/memory.limit_in_bytes": 2**30}, {}),
        ("0::/", {}, {"SLURM_MEM_PER_NODE": "1024"}),
        ("0::/", {}, {"SLURM_MEM_PER_CPU": "256", "SLURM_CPUS_ON_NODE": "4"}),
    ],
)
def test_memory_follows_a_container_and_slurm(tmp_path, monkeypatch, groups, files, variables):
    for name, text in {"own": groups, **files}.items():
        (touch(tmp_path, name) / name).write_text(f"{text}\n")
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(hardware, "CGROUPS", tmp_path)
    monkeypatch.setattr(hardware, "OWN_CGROUPS", tmp_path / "own")
    assert hardware.available_memory() == 2**30


def test_under_slurm_another_projects_checkpoint_is_not_resumed(tmp_path, monkeypatch):
    expected = fitted(blobs(18), max_epochs=2).tensors()
    monkeypatch.chdir(touch(tmp_path, "hpc_ckpt_1.ckpt"))
    for name, value in {"SLURM_NTASKS": "1", "SLURM_JOB_NAME": "mine"}.items():
        monkeypatch.setenv(name, value)
    torch.testing.assert_close(fitted(blobs(18), max_epochs=2).tensors(), expected)


def test_the_callers_settings_of_torch_and_opencv_are_borne_and_kept(shared_set, tmp_path):
    products, threads = torch.backends.cuda.matmul, cv2.getNumThreads()
    before, products.fp32_precision = products.fp32_precision, "tf32"
    cv2.setNumThreads(3)
    try:
        actrec.fit(shared_set, **small(tmp_path, classifier=HybridClassifier(width=8, max_epochs=1)))
        with fitting._tensor_cores():
            assert torch.get_float32_matmul_precision() == "high"  # as Lightning asks on a GPU
        assert (products.fp32_precision, cv2.getNumThreads()) == ("tf32", 3)
    finally:
        products.fp32_precision = before
        cv2.setNumThreads(threads)


def test_a_torch_without_its_private_operators_gives_the_same_products(monkeypatch):
    def gone(*_):
        raise AttributeError

    monkeypatch.setattr(linalg, "_onednn_product", gone)
    monkeypatch.setattr(linalg, "_has_onednn_product", linalg._has_onednn_product.__wrapped__)
    monkeypatch.delattr(torch.cpu, "_is_avx512_bf16_supported", raising=False)
    assert linalg.inner(torch.ones(2, 3), torch.ones(1, 3)).tolist() == [[3], [3]]
    assert not linalg.has_bfloat16(torch.device("cpu"))


def test_a_kernel_follows_an_edit_of_its_helper_and_needs_no_place_to_write(tmp_path):
    ((package := tmp_path / "actrec") / "core").mkdir(parents=True)
    shutil.copy(CHECKOUT / "actrec/core/compiling.py", package / "core")
    (package / "__init__.py").touch()
    (package / "main.py").write_text(
        "from actrec.core.compiling import kernel\nfrom actrec.helper import one\n"
        "@kernel\ndef f(): return one()\nprint(f())"
    )

    def run(value, **variables):
        (package / "helper.py").write_text(f"import numba\none = numba.njit(lambda: {value})")
        command, own = [sys.executable, "-B", "-m", "actrec.main"], os.environ | {"NUMBA_CACHE_DIR": ""} | variables
        return subprocess.run(command, cwd=tmp_path, env=own, capture_output=True, text=True, check=True)

    assert [run(value).stdout for value in (1, 2)] == ["1\n", "2\n"]
    shutil.rmtree(package / "__pycache__")
    blocked = str(touch(package, "__pycache__") / "__pycache__")
    homeless = run(3, HOME=blocked, XDG_CACHE_HOME=blocked)
    assert homeless.stdout == "3\n"
    assert "NUMBA_CACHE_DIR" in homeless.stderr


def test_wandb_stays_in_the_output_folder_and_keeps_a_large_confusion_table(tmp_path, monkeypatch):
    monkeypatch.delenv("WANDB_DATA_DIR")
    for name in ("HOME", "XDG_DATA_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    task = Task(classes=[f"class{number}" for number in range(101)])
    outcomes = [
        Outcome(name, [name], [name], row) for name, row in zip(task.classes, np.eye(101).tolist(), strict=True)
    ]
    splits = [SplitResult(1, 9, outcomes, {})]
    with WandbTracker().run(tmp_path / "run", {}) as tracked:
        tracked.log_result(Result(dataset="set", task=task, splits=splits, skipped={}, motionless=[], notes=[]))
    wandb.teardown()
    [table] = tmp_path.glob("run/wandb/offline*/files/media/table/confusion*")
    assert ["class100", "class100", 1] in json.loads(table.read_bytes())["data"]
    assert not list(tmp_path.glob("home/**/staging"))
    assert "WANDB_DATA_DIR" not in os.environ


def test_a_failure_of_wandb_does_not_end_a_finished_run(shared_set, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(wandb, "Table", lambda *_: 1 / 0)
    assert train(shared_set, tmp_path, "experiment=fv_svm", "features=idt")[0]["score"] == 100
    assert "W&B could not log" in capsys.readouterr().err


def test_the_hubs_errors_get_the_right_advice_and_a_revision_is_passed_on(monkeypatch):
    errors = huggingface_hub.errors
    http = sys.modules[errors.HfHubHTTPError.__bases__[0].__module__.partition(".")[0]]
    response = http.Response(403, request=http.Request("GET", "http://localhost"))
    advice = {
        "hf auth login": errors.GatedRepoError("no", response=response),
        "no revision v2": errors.RevisionNotFoundError("no", response=response),
        "ReadTimeout.*the network": http.ReadTimeout(""),
    }
    for message, error in advice.items():

        def fail(*_, error=error, **__):
            raise error

        monkeypatch.setattr(huggingface_hub, "hf_hub_download", fail)
        with pytest.raises(ActrecError, match=message):
            repository_file("owner/name@v2")
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda repo, _, revision, **__: f"{repo}/{revision}")
    assert repository_file("owner/name@v2") == Path("owner/name/v2")


@pytest.mark.parametrize("mode", ["center", "squash", "border"])
@pytest.mark.parametrize("size", [(64, 64), (96, 48)])
def test_a_frame_is_cut_as_timm_cuts_it(mode, size):
    frame = cv2.resize(np.dstack([texture(np.random.default_rng(0), 12, 20)] * 3), (400, 240))
    vars(backbone := TimmModel())["_published"] = timm.models.PretrainedCfg(
        input_size=(3, *size), crop_pct=0.8, crop_mode=mode
    )
    transform = timm.data.create_transform((3, *size), crop_pct=0.8, crop_mode=mode, normalize=False)
    expected = transform(Image.fromarray(frame)).permute(1, 2, 0).numpy()
    assert np.abs(backbone.framed(frame) - expected.astype(int)).mean() < 5


def test_a_released_timm_model_keeps_the_framing_that_it_was_trained_with():
    released = {name: value for name, value in describe(TimmModel()).items() if name != "own_framing"}
    assert rebuild(released, [TimmModel]).own_framing is False


def test_a_jobs_time_limit_is_no_failed_configuration():
    def load():
        raise UncompletedJobError("timed out")

    with pytest.raises(UncompletedJobError):
        TrialRunner(load, seed=0, device=torch.device("cpu")).run([HybridClassifier()])


def test_a_set_that_is_still_packed_says_so(tmp_path):
    touch(tmp_path, "hmdb51_org/run.rar")
    (touch(tmp_path, "testTrainMulti_7030_splits/x") / "testTrainMulti_7030_splits/run_test_split1.txt").write_text(
        "a.avi 1\nb.avi 2"
    )
    with pytest.raises(ActrecError, match=r"(?s)2 of the 2 listed.*Unpack .*run\.rar"):
        HMDB51(root=tmp_path).read()
