"""cache_descriptors=false"""

import pytest

from actrec.cache.descriptors import DescriptorStore
from actrec.cache.store import Cache
from actrec.encoders.fisher import FisherEncoder
from actrec.training import unkept_extraction as transient
from actrec.training.extraction import Extraction
from tests.runs import train
from tests.test_resuming import snapshot
from tests.videos import moving_patch, write_video

OFF = "cache_descriptors=false"


@pytest.mark.parametrize("workers", [1, 2])
def test_only_vectors_are_stored_and_a_second_run_extracts_nothing(tiny_set, tmp_path, monkeypatch, workers):
    (tiny_set / "test/left/empty.mp4").touch()
    still = write_video(tiny_set / "train/down/still.avi", moving_patch((0, 0)))
    metrics, rows = first = train(tiny_set, tmp_path, OFF, "experiment=fv_svm", f"workers={workers}")
    assert metrics["score"] == pytest.approx(100 * 6 / 7)
    assert metrics["no_trajectories"] == [str(still)]
    assert "Split 1: Mirroring is off: direction matters to left, right." in metrics["notes"]
    stored = snapshot(tmp_path / "cache")
    assert {path.parts[-3] for path in stored} == {"fitted", "validation", "vectors"}
    for path in stored:
        if path.parts[-3] == "vectors" and path.name < "4":
            path.write_bytes(path.read_bytes()[:-5])
    assert train(tiny_set, tmp_path, OFF, "experiment=fv_svm")[1] == rows
    monkeypatch.setattr(DescriptorStore, "extract", lambda *_: pytest.fail("work was repeated"))
    assert train(tiny_set, tmp_path, OFF, "experiment=fv_svm")[1] == first[1]


def test_one_encoder_gives_the_same_scores_in_both_modes(tiny_set, tmp_path):
    train(tiny_set, tmp_path / "a", "experiment=fv_svm", "features.mirror=true")
    reused = [f"transfer.model={tmp_path / 'a/run/model'}", "transfer.reuse=encoder"]
    _, rows = train(tiny_set, tmp_path / "a2", "experiment=fv_svm", "features.mirror=true", *reused)
    assert train(tiny_set, tmp_path / "b", "experiment=fv_svm", "features.mirror=true", OFF, *reused)[1] == rows


def test_all_splits_share_one_pass_and_a_thin_sample_is_still_full(tiny_set, tmp_path, monkeypatch):
    passes, sizes, extract, fit = [], [], DescriptorStore.extract, FisherEncoder.fit
    monkeypatch.setattr(transient, "expected_rows", lambda *_: 10**4)  # far more than there are
    monkeypatch.setattr(
        DescriptorStore, "extract", lambda store, *rest: (passes.append(store.thinning), extract(store, *rest))
    )
    monkeypatch.setattr(
        FisherEncoder,
        "fit",
        lambda self, sample, *a, **k: (sizes.append(len(sample.values)), fit(self, sample, *a, **k)),
    )
    metrics, _ = train(
        tiny_set / "train", tmp_path, OFF, "experiment=idt_baseline", "dataset.split=all", "encoder.n_samples=200"
    )
    assert metrics["score"] == 100
    assert passes.count(1) == 15
    assert sizes == [200] * 9  # for six models, and three that validate pairs of them; the last model takes the first's


def test_a_disk_with_room_for_vectors_alone_gets_those_and_the_summary_says_so(tiny_set, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(Cache, "free_space", 10**9)
    monkeypatch.setattr(Extraction, "missing_bytes", lambda _: 10**9)
    assert train(tiny_set, tmp_path, "experiment=fv_svm")[0]["score"] == 100
    assert {path.parts[-3] for path in snapshot(tmp_path / "cache")} == {"fitted", "validation", "vectors"}
    summary = capsys.readouterr().out
    assert "Only the vectors are stored: the descriptors would add about 1.0 GB" in summary
    assert "Saved model: Mirroring is off" in summary
    assert "Split 1:" not in summary
