"""The published layouts: their official lists, and small stand-ins run from end to end."""

import re
import shutil
from collections import Counter
from itertools import product

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

import actrec
from actrec import Recognizer
from actrec.core.errors import ActrecError
from actrec.datasets.highfive import HighFive
from actrec.datasets.hmdb import HMDB51, JHMDB
from actrec.datasets.hollywood2 import Hollywood2
from actrec.datasets.kth import KTH
from actrec.datasets.olympic import OlympicSports
from actrec.datasets.published import Published
from actrec.datasets.ucf101 import UCF101
from actrec.datasets.variations import with_few_training_videos
from actrec.datasets.weizmann import PEOPLE, Weizmann
from tests.runs import train
from tests.test_datasets import touch
from tests.videos import moving_patch, write_seq, write_video


@pytest.fixture
def no_videos_needed(monkeypatch):
    monkeypatch.setattr(Published, "_locate", lambda _, dataset, __: dataset)


@pytest.mark.parametrize(
    ("kind", "lists", "counts"),
    [
        (UCF101, "ucfTrainTestlist", (101, 3, 9537, 3783)),
        (HMDB51, "testTrainMulti_7030_splits", (51, 3, 3570, 1530)),
        (JHMDB, "jhmdb_splits", (21, 3, 660, 268)),
        (Hollywood2, "hollywood2_ClipSets_reconstructed", (12, 1, 823, 884)),
        (OlympicSports, "olympic_split_reconstructed", (16, 1, 649, 134)),
        (KTH, "kth_00sequences.txt", (6, 1, 1528, 863)),
    ],
)
def test_the_official_lists(real_data, tmp_path, no_videos_needed, kind, lists, counts):
    (tmp_path / kind.video_folders[0]).mkdir(exist_ok=True)
    (tmp_path / kind.lists).symlink_to(real_data / "lists" / lists)
    dataset = kind(root=tmp_path, split="all").read()
    first = dataset.splits[0]
    assert (len(dataset.task.classes), len(dataset.splits), len(first.train), len(first.test)) == counts
    assert not {clip.path for clip in first.train} & {clip.path for clip in first.test}
    assert any(len(clip.labels) > 1 for clip in dataset.clips) == (kind is Hollywood2)


def test_high_fives_sets_are_those_of_its_readme(real_data, tmp_path, no_videos_needed):
    first, second = (
        HighFive(root=touch(tmp_path, "tv_human_interactions_videos/hug_0001.avi"), split="all").read().splits
    )
    listed = [
        set(map(int, row.split(",")))
        for row in re.findall(r"{(.*)}", (real_data / "lists/highfive_sets.txt").read_text())
    ]
    ours = [
        {int(clip.path.stem[-4:]) for clip in side if clip.stratum == label}
        for side in (first.train, first.test)
        for label in ("handShake", "highFive", "hug", "kiss", "negative")
    ]
    assert ours == [*listed[:4], set(range(1, 51)), *listed[4:], set(range(51, 101))]
    assert (second.train, second.test) == (first.test, first.train)


@pytest.mark.parametrize("folder", ["", "hmdb51_org/"])
def test_hmdb51_lies_in_the_root_or_its_own_folder(tmp_path, folder):
    touch(tmp_path, f"{folder}run/-a[&#]_run_f_0.avi", f"{folder}run/b_run_f_1.mp4", f"{HMDB51.lists}x")
    (tmp_path / HMDB51.lists / "run_test_split1.txt").write_text("-a[&#]_run_f_0.avi 1 \nb_run_f_1.avi 2 \nc.avi 0 \n")
    assert [clip.path.name for clip in HMDB51(root=tmp_path).read().clips] == ["-a[&#]_run_f_0.avi", "b_run_f_1.mp4"]


def test_weizmann_leaves_each_person_out_with_all_their_takes(tmp_path):
    touch(tmp_path, *(f"{label}/{person}_{label}.avi" for label, person in product(("run", "wave1"), PEOPLE)))
    (tmp_path / "run/lena_run.avi").rename(tmp_path / "run/lena_run1.avi")
    splits = Weizmann(root=touch(tmp_path, "run/lena_run2.avi"), split="all").read().splits
    assert [{clip.group for clip in split.test} for split in splits] == [{person} for person in PEOPLE]
    assert [clip.path.stem for clip in splits[5].test] == ["lena_run1", "lena_run2", "lena_wave1"]
    assert len(splits[5].train) == 16
    (tmp_path / "run/eli_run.avi").unlink()
    with pytest.raises(ActrecError, match=r"(?s)1 of the 19 listed.*eli_run"):
        Weizmann(root=tmp_path).read()


@pytest.mark.parametrize("kind", [HMDB51, Hollywood2, OlympicSports, HighFive, KTH, Weizmann])
def test_a_wrong_root_gets_the_layout_and_the_address(tmp_path, kind):
    with pytest.raises(ActrecError, match=r"(?s)has no .*Expected under dataset.root.*http"):
        kind(root=tmp_path).read()


def test_few_training_videos_come_from_different_groups(tmp_path):
    names = [f"{label}/{person}_{label}{take}.avi" for label, person, take in product(("run", "skip"), PEOPLE, "12")]
    dataset = Weizmann(root=touch(tmp_path, *names), split="all").read()
    few, again, other = (with_few_training_videos(dataset, 8, seed=seed) for seed in (0, 0, 1))
    for split, whole in zip(few.splits, dataset.splits, strict=True):
        assert split.test == whole.test
        assert Counter(Counter((clip.stratum, clip.group) for clip in split.train).values()) == {1: 16}
    assert few == again != other


def average_precisions(rows, classes):
    truth = [[name in row["label"].split(";") for name in classes] for row in rows]
    return 100 * average_precision_score(truth, [[float(row[name]) for name in classes] for row in rows], average=None)


@pytest.fixture(scope="module")
def hollywood(tmp_path_factory):
    """Each class moves in its own third of the frame. A clip shows one or two."""
    root, moves = tmp_path_factory.mktemp("hollywood"), {"Eat": (0, 2), "Kiss": (0, -2), "Run": (2, 0)}
    shown = [{"Eat"}, {"Kiss"}, {"Run"}, {"Eat", "Kiss"}, {"Kiss", "Run"}, {"Eat", "Run"}]
    touch(root, "ClipSets/actions_train.txt", "ClipSets/Eat_autotrain.txt")
    for side, clips in {"train": shown * 5, "test": shown}.items():
        for index, labels in enumerate(clips):
            seed = index + 100 * (side == "test")
            thirds = [moving_patch(moves[name] if name in labels else (0, 0), seed=seed) for name in moves]
            write_video(root / f"AVIClips/{side}{index}.avi", list(np.concatenate(thirds, axis=2)))
        for name in moves:
            lines = [f"{side}{index}  {1 if name in labels else -1}\n" for index, labels in enumerate(clips)]
            (root / f"ClipSets/{name}_{side}.txt").write_text("".join(lines))
    return root


@pytest.mark.parametrize("classifier", ["svm_tuned", "svm_gaussian", "hybrid_pca", "hybrid"])
def test_several_labels_a_video_reach_the_outputs_and_the_model(hollywood, tmp_path, classifier):
    cache = f"cache_dir={hollywood.parent / 'hollywood-cache'}"
    choices = ["dataset=hollywood2", "features=idt", f"classifier={classifier}"]
    metrics, rows = train(hollywood, tmp_path, *choices, cache)
    assert (metrics["metric"], metrics["score"]) == ("mAP", pytest.approx(100))
    for row in rows:
        present = {name for name in ("Eat", "Kiss", "Run") if float(row[name]) > 0.5}
        assert set(row["predicted"].split(";")) == present >= set(row["label"].split(";"))
    assert rows[3]["label"] == "Eat;Kiss"
    assert "100.0 % mAP" in (tmp_path / "run/report.html").read_text()
    prediction = Recognizer.load(tmp_path / "run/model").predict(rows[3]["path"])
    assert set(prediction.labels) == {"Eat", "Kiss"}
    assert prediction.scores == pytest.approx({name: float(rows[3][name]) for name in prediction.scores}, abs=1e-5)


def test_olympic_sports_from_seq_files(tmp_path):
    root = tmp_path / "olympic"
    classes = {"platform 10m": ("diving_platfrom_10m", (0, 2)), "long jump": ("long_jump", (2, 0))}
    for (name, (folder, move)), (side, seeds) in product(classes.items(), {"train": (0, 1, 2), "test": (3,)}.items()):
        clips = [f"-x_{folder[0]}{seed}_00010_00030" for seed in seeds]
        for clip, seed in zip(clips, seeds, strict=True):
            (write_seq if seed else write_video)(
                root / folder / f"{clip}.{'seq' if seed else 'mp4'}", moving_patch(move, seed=seed)
            )
        path = touch(root, listed := f"train_test_split/{side}/{name}.txt") / listed
        path.write_text("\n".join(clips))
    assert OlympicSports(root=root).read().clips[0].group == "-x_l0"
    metrics, rows = train(root, tmp_path, "dataset=olympic", "experiment=idt_baseline")
    assert (metrics["metric"], metrics["score"]) == ("mAP", 100)
    assert [row["predicted"] for row in rows] == ["long_jump", "diving_platform_10m"]


def test_high_five_leaves_its_negative_class_out_of_the_mean(tiny_set, tmp_path):
    """The videos are dealt out at random, so that the classes' precisions differ."""
    videos, rng = sorted(tiny_set.rglob("*.avi")), np.random.default_rng(0)
    (folder := tmp_path / "tv_human_interactions_videos").mkdir()
    positives = ["handShake", "highFive", "hug", "kiss"]
    for label in [*positives, "negative"]:
        for index in range(1, 101 if label == "negative" else 51):
            shutil.copy(rng.choice(videos), folder / f"{label}_{index:04}.avi")
    metrics, rows = train(
        tmp_path, tmp_path, "dataset=highfive", "dataset.split=all", "experiment=idt_baseline", "classifier.C=1"
    )
    expected = [average_precisions([row for row in rows if row["split"] == n], positives).mean() for n in "12"]
    assert list(metrics["splits"].values()) == pytest.approx(expected, abs=0.5)
    assert len(rows) == 300
    again = actrec.evaluate(tmp_path / "run", HighFive(root=tmp_path, split="all"))
    assert (again.task.metric, list(again.split_scores)) == ("mAP", [1, 2])
    assert again.split_scores[1] == pytest.approx(metrics["splits"]["1"], abs=0.5)


def test_kth_takes_each_sequence_as_a_clip(tmp_path):
    lines = [
        "Training:   person11, 12",
        "Validation: person01",
        "Test:       person02 ",
        "person13_boxing_d3\t*missing*",
    ]
    lines[0] += ", 13"
    for person, (label, move) in product((11, 12, 1, 2), {"boxing": (0, 2), "walking": (2, 0)}.items()):
        frames = [*moving_patch(move, seed=person), *moving_patch((0, 0)), *moving_patch(move, seed=50 + person)]
        write_video(tmp_path / f"kth/{label}/person{person:02}_{label}_d1_uncomp.avi", frames)
        lines.append(f"person{person:02}_{label}_d1\t\tframes\t1-20, 21-40, 41-60")
    (tmp_path / "kth/00sequences.txt").write_text("\r\n".join(lines))
    metrics, rows = train(tmp_path / "kth", tmp_path, "dataset=kth", "experiment=idt_baseline")
    assert [row["path"].rpartition("#")[2] for row in rows] == ["0-19", "20-39", "40-59"] * 2
    assert {path.rpartition("#")[2] for path in metrics["no_trajectories"]} == {"20-39"}
    assert all(row["label"] == row["predicted"] for row in rows if "#20" not in row["path"])
    model = Recognizer.load(tmp_path / "run/model")
    scores = model.predict(rows[2]["path"].rpartition("#")[0], frames=range(40, 60)).scores
    assert scores["boxing"] == pytest.approx(float(rows[2]["boxing"]), abs=1e-5)
    (tmp_path / "kth/00sequences.txt").write_text("\n".join(lines).replace("41-60", "41 to 60"))
    with pytest.raises(ActrecError, match="line 5"):
        KTH(root=tmp_path / "kth").read()
