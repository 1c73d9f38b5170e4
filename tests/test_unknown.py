"""Videos that are unlike every class, choosing what to label, and what prediction may import."""

import json
import re
import shutil
import subprocess
import sys
from importlib.metadata import packages_distributions, requires

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import actrec
from actrec.classifiers.familiarity import Familiarity, bar_of
from actrec.model.ranking import spread
from tests.runs import CHECKOUT, call, read_run
from tests.videos import moving_patch, write_video


def turning(n_frames=24):
    """A square that spins, as no class does."""
    still = moving_patch((0, 0), n_frames=1, seed=70)[0]
    disc = cv2.circle(np.zeros_like(still), (50, 40), 22, (1, 1, 1), -1) > 0
    turns = (cv2.getRotationMatrix2D((50, 40), 7 * n, 1 + 0.3 * np.sin(n)) for n in range(n_frames))
    return [np.where(disc, cv2.warpAffine(still, turn, (100, 80)), still) for turn in turns]


def test_an_unknown_movement_keeps_its_scores_but_gets_no_label_unless_asked(run, model, tmp_path, capsys):
    found, path = model.predict(turning()), write_video(tmp_path / "turn.mp4", turning(60))
    assert (found.label, found.note, sum(found.scores.values())) == (None, "unlike every class", pytest.approx(1))
    assert "unlike every class" in {each.note for each in model.timeline(path)} & {
        x.note for x in model.stream(turning(60))
    }
    assert not any(each.label for each in model.timeline(path))
    assert actrec.Recognizer.load(run, refuse=False).predict(turning()).label == max(found.scores, key=found.scores.get)
    call("predict", str(run), str(path), "--json", "--always-label")
    assert json.loads(capsys.readouterr().out)["label"]


def test_accuracy_stays_a_forced_choice_with_the_share_refused_beside_it(run, model):
    result = actrec.evaluate(model, [turning(), moving_patch((0, 2), seed=71)], ["left", "down"])
    assert (result.refused, [bool(each.predicted) for each in result.outcomes]) == (50, [True, True])
    assert "50.0 % would get no label" in str(result)
    assert read_run(run)[0]["refused"] == 0


@given(st.integers(0, 100))
def test_the_similarity_is_the_cosine_to_the_nearest_centred_class_mean(seed):
    rng = np.random.default_rng(seed)
    vectors, classes, new = rng.random((12, 5), np.float32), np.arange(12) % 3, rng.random((4, 5), np.float32)
    fitted = Familiarity.fitted(torch.tensor(vectors), torch.eye(3, dtype=bool)[classes], [np.arange(3)])
    means = [vectors[classes == own].mean(0) - vectors.mean(0) for own in range(3)]
    expected = [
        max(x @ mean / np.linalg.norm(x) / np.linalg.norm(mean) for mean in means) for x in new - vectors.mean(0)
    ]
    np.testing.assert_allclose(fitted(torch.tensor(new)), expected, atol=1e-4)


@pytest.mark.parametrize("n_held_out", [6, 30, 200])
def test_few_known_videos_fall_under_the_bar(n_held_out):
    """The similarities spread as those of held-out gestures do."""
    draws = torch.randn(2000, n_held_out + 1, generator=torch.Generator().manual_seed(0)).mul(0.45).exp() / 6
    assert np.mean([row[0] < bar_of(row[1:]) for row in draws]) < (0.05 if n_held_out > 20 else 0.1)


@pytest.fixture(scope="module")
def weizmann(real_data, tmp_path_factory):
    """A default model of four classes, which has not seen the person `moshe`."""
    folder, others = tmp_path_factory.mktemp("weizmann"), shutil.ignore_patterns("moshe*")
    for name in ("bend", "jack", "walk", "wave2"):
        shutil.copytree(real_data / "weizmann" / name, folder / "videos" / name, ignore=others)
    return actrec.fit(folder / "videos", cache_dir=folder / "cache")


def test_real_scenes_with_no_actor_get_no_label(weizmann, real_data):
    for name in ("grain", "pan"):
        assert weizmann.predict(real_data / f"faults/{name}_no_actor.mp4").label is None
        assert not any(each.label for each in weizmann.timeline(real_data / f"faults/{name}_no_actor.mp4"))


def test_real_actors_side_by_side_or_small_in_a_large_frame_get_their_labels(weizmann, real_data, tmp_path):
    jack, walk = (list(weizmann.reader.frames(real_data / f"weizmann/{x}/moshe_{x}.avi")) for x in ("jack", "walk"))
    both = weizmann.predict_regions(
        list(map(np.hstack, zip(jack, walk, strict=False))), ["0,0,180,144", "180,0,180,144"]
    )
    assert [each.label for each in both.values()] == ["jack", "walk"]
    small = [
        np.pad(
            cv2.resize(x, (96, 76), interpolation=cv2.INTER_AREA), ((504, 500), (912, 912), (0, 0)), constant_values=90
        )
        for x in jack[:50]
    ]
    assert weizmann.predict(write_video(tmp_path / "large.mp4", small), region=(912, 504, 96, 76)).label == "jack"


def test_ranking_puts_the_strange_first_and_its_copy_later(run, tmp_path, capsys):
    videos = {
        "known": moving_patch((2, 0), seed=72),
        "strange": turning(),
        "strange copy": turning(),
        "still": moving_patch((0, 0)),
    }
    for name, frames in videos.items():
        write_video(tmp_path / f"{name}.mp4", frames)
    call("predict", str(run), str(tmp_path), "--rank", "--json")
    rows = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [re.search("strange|known|still", row["path"].rpartition("/")[2])[0] for row in rows[:2]] == [
        "strange",
        "known",
    ]
    assert [row["value"] for row in rows] == sorted((row["value"] for row in rows), reverse=True)


@given(st.integers(1, 9))
def test_every_video_is_ranked_once(count):
    rng = np.random.default_rng(count)
    assert sorted(index for index, _ in spread(rng.random(count), rng.random((count, 4)))) == list(range(count))


def with_their_own(names):
    found = set()
    while names:
        found.add(name := canonicalize_name(names.pop()))
        own = [Requirement(line) for line in requires(name) or ()]
        names |= {canonicalize_name(x.name) for x in own if not x.marker or x.marker.evaluate({"extra": ""})} - found
    return found


def test_prediction_needs_only_the_small_installs_packages(run, tmp_path):
    lines = (CHECKOUT / "requirements-small.txt").read_text().splitlines()[1:]
    assert all(f'"{line}"' in (CHECKOUT / "pyproject.toml").read_text() for line in lines)
    allowed = with_their_own({Requirement(line).name for line in lines}) | {"actrec"}
    barred = sorted(x for x, own in packages_distributions().items() if allowed.isdisjoint(map(canonicalize_name, own)))
    path = write_video(tmp_path / "a.mp4", moving_patch((-2, 0), seed=73, n_frames=26))
    script = f"""
import sys
sys.modules.update({{name: None for name in {barred} if name not in sys.modules}})
from actrec.cli.main import main
for more in ([], ["--save=all"], ["--live", "--save=video"], ["--rank", "--region=0,0,90,80"]):
    sys.argv = ["actrec", "predict", {str(run)!r}, {str(path)!r}, f"--output-dir={{len(more)}}", *more]
    main()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False, cwd=tmp_path)
    assert {"sklearn", "scipy", "hydra", "pytorch_lightning", "torchvision"} <= set(barred)
    assert (done.returncode, done.stdout.count("  left ")) == (0, 4), done.stderr


def test_prediction_imports_no_library_of_training_even_where_it_could(run, shared_set):
    script = "import sys; from actrec.cli.main import main; main(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script, "predict", run, shared_set / "test"], text=True)
    assert not {"pytorch_lightning", "sklearn", "torchvision", "transformers", "hydra", "wandb"} & set(loaded.split())


def test_a_command_that_has_loaded_triton_ends_quietly():
    pytest.importorskip("triton")
    script = "import triton; from actrec.cli.main import main; main()"
    done = subprocess.run([sys.executable, "-c", script, "predict", "--help"], capture_output=True, check=True)
    assert done.stderr == b""
