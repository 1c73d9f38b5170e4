"""Nothing is replaced but an earlier output of the same kind, and nothing stale or damaged is served."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import actrec
from actrec.cache import descriptors
from actrec.cache.descriptors import DescriptorStore
from actrec.cache.fitted import store_tensors, stored_tensors
from actrec.cache.store import Cache, make_key
from actrec.core.descriptors import Channel, Descriptors
from actrec.core.errors import ActrecError
from actrec.core.ownership import OutputFolder
from actrec.core.settings import describe, rebuild
from actrec.datasets.folder import Folder
from actrec.encoders.fisher import FisherEncoder
from actrec.features.base import Extractor
from actrec.video.file import VideoFile
from actrec.video.reader import VideoReader
from tests.runs import call, overrides, read_run, train
from tests.test_datasets import touch
from tests.test_sweeps import sweep
from tests.videos import moving_patch, write_video

QUICK = ["experiment=fv_svm", "features=idt"]


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_refused(folder, message, command):
    before = contents(folder)
    with pytest.raises((SystemExit, ActrecError), match=message):
        command()
    assert contents(folder) == before


@pytest.mark.parametrize("recorded", [True, False], ids=["with its record", "as release 0.1.0 left it"])
def test_a_runs_results_are_replaced_only_by_a_run(run, shared_set, tmp_path, recorded):
    folder = shutil.copytree(run, tmp_path / "run", ignore=None if recorded else shutil.ignore_patterns(".actrec"))
    evaluate = ["evaluate", str(run), str(shared_set), "--output-dir", str(folder)]
    assert_refused(tmp_path, "holds an earlier training run", lambda: call(*evaluate))
    assert_refused(
        tmp_path, "holds an earlier training run", lambda: sweep(shared_set, tmp_path, "classifier.width=8,16")
    )
    (folder / "notes.txt").write_text("mine")
    assert train(shared_set, tmp_path, *QUICK)[0]["overrides"]
    assert (folder / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    "name", ["report.html", "metrics.json", "predictions.csv", "model/mine.py", "model", "model.json"]
)
def test_a_file_of_the_users_is_never_replaced(shared_set, tmp_path, name):
    touch(tmp_path / "run", name)
    assert_refused(tmp_path, name.partition("/")[0], lambda: train(shared_set, tmp_path, *QUICK))


def test_results_that_were_edited_or_are_the_input_are_kept(run, shared_set, tmp_path):
    table = shutil.copytree(run, tmp_path / "run") / "predictions.csv"
    again = overrides(table, tmp_path, "dataset=table", "dataset.columns.split=false", *QUICK)[1:]
    assert_refused(tmp_path, "is this command's input", lambda: call("train", *again))
    table.write_text(table.read_text().replace("left", "west"))
    assert_refused(tmp_path, "not as an earlier training run wrote them", lambda: train(shared_set, tmp_path, *QUICK))


def test_a_smaller_sweep_leaves_nothing_of_a_larger_one(shared_set, tmp_path):
    sweep(shared_set, tmp_path, *QUICK, "train_per_class=2,50", "classifier.C=1,10")
    assert_refused(tmp_path, "holds an earlier sweep", lambda: train(shared_set, tmp_path, *QUICK))
    sweep(shared_set, tmp_path, *QUICK, "classifier.C=1,10")
    assert {path.name for path in (tmp_path / "run").iterdir() if path.is_dir()} == {".actrec", "0", "1", "model"}


@pytest.mark.parametrize("step", range(6))
def test_an_interruption_never_leaves_a_new_model_beside_old_scores(tmp_path, monkeypatch, step):
    output, names = OutputFolder(tmp_path, "training run"), ["model/model.json", "report.html", "metrics.json"]

    def write(text):
        with output.replacing() as staging:
            for name in names:
                (touch(staging, name) / name).write_text(text)

    def stop(*arguments):
        if next(moves) == step:
            raise KeyboardInterrupt
        return move(*arguments)

    write("old")
    move, moves = Path.replace, iter(range(99))
    monkeypatch.setattr(Path, "replace", stop)
    try:
        write("new")
    except KeyboardInterrupt:
        left = [(tmp_path / name).read_text() for name in names if (tmp_path / name).exists()]
        assert len(set(left)) <= 1
        assert len(left) == 3 or not (tmp_path / "metrics.json").exists()
    monkeypatch.undo()
    write("again")
    assert [(tmp_path / name).read_text() for name in names] == ["again"] * 3


def test_a_saved_model_never_hides_or_replaces_a_runs(run, tmp_path):
    other, folder = actrec.Recognizer.load(Path(__file__).parent / "release/models/llc_svm"), tmp_path / "run"
    shutil.copytree(run, folder)
    for place in (folder, folder / "model"):
        assert_refused(tmp_path, "holds a run's results", lambda place=place: other.save(place))
    assert_refused(touch(tmp_path, "web/model.json"), "not a part of an actrec", lambda: other.save(tmp_path / "web"))
    other.save(tmp_path / "apart")
    shutil.copytree(tmp_path / "apart", folder, dirs_exist_ok=True)  # as release 0.1.0 allowed
    with pytest.raises(ActrecError, match="holds two models"):
        actrec.Recognizer.load(folder)
    kinds = [type(actrec.Recognizer.load(folder / name).branches[0].encoder) for name in ("model", "model.json")]
    assert [kind.__name__ for kind in kinds] == ["FisherEncoder", "LLC"]


def test_a_timelines_plot_replaces_only_that_videos(run, tmp_path):
    videos = [write_video(tmp_path / name / "clip.avi", moving_patch((2, 0))) for name in "ab"]
    touch(tmp_path, "plots/clip.timeline.png")
    for video in videos * 2:
        call("predict", str(run), str(video), "--timeline", f"--output-dir={tmp_path}/plots")
    assert sorted(path.stem for path in contents(tmp_path / "plots")) == [f"clip{n}.timeline" for n in ("-2", "-3", "")]
    assert (tmp_path / "plots/clip.timeline.png").read_text().startswith("plots/")


def test_evaluate_finds_out_first_that_it_cannot_write(model, shared_set, tmp_path, monkeypatch):
    monkeypatch.setattr(actrec.Recognizer, "score_all", lambda *_: pytest.fail("work was done"))
    with pytest.raises(ActrecError, match="Cannot write to"):
        actrec.evaluate(model, shared_set, output_dir=touch(tmp_path, "file") / "file/scores")


@pytest.mark.parametrize("stage", ["descriptors", "fitted", "vectors"])
def test_a_flipped_bit_in_the_cache_changes_nothing(shared_set, tmp_path, stage):
    first, whole = train(shared_set, tmp_path, *QUICK), contents(cache := tmp_path / "cache/v1")
    for path in cache.glob(f"{stage}/*/*"):
        damaged = bytearray(path.read_bytes())
        damaged[-20] ^= 64
        path.write_bytes(damaged)
    for later in {"descriptors": ("fitted", "vectors"), "vectors": ("fitted",)}.get(stage, ()):
        shutil.rmtree(cache / later)  # or the damaged entries would not be needed
    assert train(shared_set, tmp_path, *QUICK) == first
    assert contents(cache) == whole


@given(st.integers(0, 10**6))
def test_no_flipped_bit_of_an_entry_goes_unnoticed(tmp_path_factory, place):
    cache, tensors = Cache(tmp_path_factory.mktemp("bits")), {"a": torch.arange(3.0), "b": torch.tensor(True)}
    store_tensors(cache, path := cache.path("fitted", "key"), tensors)
    whole = path.read_bytes()
    for bit in range(place % 25, 8 * len(whole), 25):
        path.write_bytes((int.from_bytes(whole) ^ 1 << bit).to_bytes(len(whole)))
        assert stored_tensors(path) is None


def test_an_edit_to_a_users_stage_or_its_helper_changes_its_key():
    def key(source):
        exec(source, space := {"__name__": "mine", "FisherEncoder": FisherEncoder})
        return make_key(*space["Mine"]().key)

    source = (
        "GAIN = 2\ndef helper(x): return x * GAIN\nclass Mine(FisherEncoder):\n def forward(self, x): return helper(x)"
    )
    edits = [("return helper", "return -helper"), ("x * GAIN", "x + GAIN"), ("= 2", "= 3")]
    assert len({key(source), *(key(source.replace(*edit)) for edit in edits)}) == 4
    assert key(source) == key("# a comment\n\n" + source)


def test_a_users_descriptors_are_cached_as_they_are(tmp_path):
    @dataclass(frozen=True)
    class Mine(Extractor):
        version, channels = 1, (Channel("mine", 3),)

        def describe(self, file, frames):
            yield Descriptors(np.float32([[-0.2, 1.1, 37]]), np.zeros((1, 3), np.float32))

        def typical_rows(self, frames, shape):
            return 1

    store = DescriptorStore(Cache(tmp_path), Mine(), VideoReader())
    store.complete(video := VideoFile(write_video(tmp_path / "a.avi", moving_patch((0, 0)))))
    assert next(store.chunks(video)).values[0] == pytest.approx([-0.2, 1.1, 37])


def test_an_added_setting_moves_no_key_and_an_old_model_keeps_its_former_value():
    @dataclass
    class Stage:
        size: int = 1

    old = Stage

    @dataclass
    class Stage:
        size: int = 1
        sharp: bool = True
        added_settings: ClassVar = {"sharp": False}

    old.__module__ = Stage.__module__ = "actrec.core.stage"
    assert make_key(old(5)) == make_key(Stage(5, sharp=False)) != make_key(Stage(5))
    assert [rebuild(describe(each), [Stage]) for each in (old(5), Stage(5))] == [Stage(5, sharp=False), Stage(5)]


def test_a_model_of_another_version_of_a_stage_is_refused(run, monkeypatch):
    monkeypatch.setattr(FisherEncoder, "version", FisherEncoder.version + 1)
    with pytest.raises(ActrecError, match=r"of its encoder.*Train it again"):
        actrec.Recognizer.load(run)


def test_no_edit_of_model_json_gives_a_bare_error(run, tmp_path):
    folder = shutil.copytree(run / "model", tmp_path / "model")
    whole = json.loads((folder / "model.json").read_bytes())
    [branch], refused = whole["branches"], 0
    edits = [{name: x for name, x in whole.items() if name != gone} for gone in whole]
    edits += [whole | {name: wrong} for name in whole for wrong in (None, "x", [], {})]
    edits += [whole | {"branches": [branch | {name: wrong}]} for name in branch for wrong in ({}, {"kind": "IDT"})]
    edits += [whole | {"classes": names} for names in (["a", "b"], ["a", "b", "b"])]
    for edited in edits:
        (folder / "model.json").write_text(json.dumps(edited))
        try:
            assert actrec.Recognizer.load(folder).predict(moving_patch((2, 0))).label == "right"
        except ActrecError:
            refused += 1
    assert refused > len(edits) - 13  # the others remove a key that release 0.1.0 lacks, or leave it as it is
    (folder / "model.json").write_text(json.dumps(whole | {"classes": ["a", "b", "east"]}))
    assert actrec.Recognizer.load(folder).predict(moving_patch((2, 0))).label == "east"


def test_our_own_outputs_and_links_that_lead_back_are_no_data(tiny_set, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir((root := tiny_set / "train") / "left")
    expected = Folder(root=root).read()
    call("draw", "000.avi")
    call("draw", "001.avi", "look.mp4")
    inside = [f"output_dir={root}/test", f"cache_dir={root}/cache", "logger.mode=offline", "dataset.split=1"]
    call("train", *overrides(root, tmp_path, *QUICK, *inside))
    assert read_run(root / "test")[0]["score"] == 100
    if sys.platform != "win32":
        for link, target in {"left/up": "..", "left/self": ".", "right/other": "../down", "all": "."}.items():
            (root / link).symlink_to(target)
    assert replace(Folder(root=root).read(), notes=expected.notes) == expected
    assert "holds no videos" not in caplog.text


def test_a_full_temporary_disk_is_named(model, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(descriptors, "write_rows", full)
    with pytest.raises(ActrecError, match="set TMPDIR"):
        model.predict(moving_patch((2, 0)))


@pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals")
def test_sigterm_leaves_no_temporary_files(run, tmp_path):
    video = write_video(tmp_path / "a.avi", moving_patch((2, 0)) * 200)
    (scratch := tmp_path / "tmp").mkdir()
    command = [sys.executable, "-c", "from actrec.cli.main import main; main()", "predict", run, video]
    process = subprocess.Popen(command, env=os.environ | {"TMPDIR": str(scratch)})
    while not any(scratch.rglob("*.partial")):
        assert process.poll() is None
        time.sleep(0.01)
    process.terminate()
    assert (process.wait(60), list(scratch.glob("actrec*"))) == (128 + signal.SIGTERM, [])
