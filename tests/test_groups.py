"""Groups, near-copies, and what the score counts."""

import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import actrec
from actrec.classifiers.hybrid import HybridClassifier
from actrec.classifiers.svm import LinearSVM
from actrec.datasets.base import Clip
from actrec.datasets.folder import Folder
from actrec.datasets.folds import independent_clips, loosened
from actrec.datasets.grouping import named_group
from actrec.datasets.own import made_splits
from actrec.encoders.fisher import FisherEncoder
from actrec.features.idt import IDT
from actrec.video.file import VideoFile
from actrec.video.likeness import continuations, near_copies
from tests.runs import call
from tests.test_datasets import touch
from tests.videos import MOVES, encode, moving_patch, write_video


def small(cache, **others):
    stages = {"features": IDT(), "encoder": FisherEncoder(n_components=8), "classifier": LinearSVM()}
    return stages | {"cache_dir": cache, **others}


@pytest.mark.parametrize(
    ("name", "group"),
    [
        *[(name, "anna") for name in ("anna_wave_1", "anna-wave-1", "wave_anna_1", "Anna Wave (2)", "anna_take2_wave")],
        *[(name, "s01") for name in ("S01_T02_wave", "wave_S01_T03", "S01T02")],
        *[(name, "") for name in ("clip_wave_1", "wave_1", "wave_take3", "IMG_0042", "P1010001", "microwave_1")],
        ("rec1_part2", "rec1"),
        ("take01_wave", "take01"),
    ],
)
def test_the_group_in_a_name(name, group):
    assert named_group(Path(f"{name}.mp4"), "wave") == group


@pytest.mark.parametrize(
    ("names", "said"),
    [
        (["clip_{}_1", "clip_{}_2", "clip_{}_3", "IMG_1"], "Videos are not grouped"),
        (["study_{}_1", "study_{}_2", "study_{}_3", "IMG_1"], "Videos are not grouped"),
        (["anna-{}-1", "{}_Anna_2", "ben_{}", "IMG_1"], "grouped by their names (2: anna, ben). In no group: 2 of 8."),
        (["Anna/1", "anna./2", "ben/1", "ben/2"], "grouped by their subfolders (2: anna, ben)."),
    ],
)
def test_the_grouping_is_announced_and_every_video_is_tested(tmp_path, names, said):
    touch(tmp_path, *(f"{label}/{name.format(label)}.mp4" for label in ("wave", "jump") for name in names))
    dataset = Folder(root=tmp_path).read()
    assert said in dataset.notes[0]
    assert sorted(clip.path for split in dataset.splits for clip in split.test) == sorted(tmp_path.rglob("*.mp4"))


@given(st.lists(st.tuples(st.sets(st.sampled_from("abcd"), min_size=1, max_size=2), st.integers(0, 5)), min_size=4))
def test_our_folds_test_each_clip_once_and_leave_every_class_to_train_on(rows):
    clips = [Clip(Path(f"no/{n}"), tuple(sorted(labels)), str(group)) for n, (labels, group) in enumerate(rows * 2)]
    tied = dict(zip(clips, loosened(clips), strict=True))
    splits, _ = made_splits(clips)
    assert sorted(clip.name for split in splits for clip in split.test) == sorted(clip.name for clip in clips)
    for _, train, test in splits:
        assert independent_clips(train).keys() == independent_clips(clips).keys()
        assert not {tied[clip].group for clip in train} & {tied[clip].group for clip in test}


def test_the_score_is_the_share_of_videos_that_were_right(tmp_path):
    """In the large group, the classes are the other way round."""
    groups = ["hard"] * 6 + [name for name in "abcd" for _ in range(4)]
    moves = [MOVES[("right", "down")[(n + (group == "hard")) % 2]] for n, group in enumerate(groups)]
    videos = [moving_patch(move, seed=n) for n, move in enumerate(moves)]
    result, _ = actrec.train(videos, "xy" * 11, groups=groups, **small(tmp_path))
    right = sum(outcome.predicted == outcome.labels for outcome in result.outcomes)
    assert result.score == pytest.approx(100 * right / 22)
    assert result.score != pytest.approx(np.mean(list(result.split_scores.values())))
    assert replace(result, pooled=False).score == pytest.approx(np.mean(list(result.split_scores.values())))
    assert f"{right} of 22 test videos were right, over 5 folds." in str(result)
    assert "\n  Most confused: x and y" in str(result)
    assert "\n  Videos are grouped as given (5: a," in str(result)


def test_a_class_that_is_not_tested_is_named(tiny_set, tmp_path):
    shutil.rmtree(tiny_set / "test/down")
    assert "of which the score says nothing: down." in str(actrec.train(tiny_set, **small(tmp_path)).result)


def test_copies_and_parts_are_found_by_content_and_kept_on_one_side(tmp_path, capsys):
    vector_groups = {}
    for number, label in enumerate("ab" * 4):
        frames = moving_patch((1, 0.3), seed=number, n_frames=40)
        names = [tmp_path / label / f"{number}{letter}.mp4" for letter in "xy"]
        vector_groups |= dict.fromkeys(names, number)
        if number < 6:
            write_video(names[0], frames)
            size, step = [((100, 80), 1), ((200, 160), 1), ((60, 48), 2)][number // 2]
            encode(names[1], [cv2.resize(frame, size) for frame in frames[::step]], rate=25 // step, crf="30")
        else:
            write_video(names[0], frames[:20])
            write_video(names[1], frames[20:])
    for _, *sides in Folder(root=tmp_path).read().splits:
        train, test = ({vector_groups[clip.path] for clip in side} for side in sides)
        assert not train & test
    call("check", str(tmp_path), "features=idt", "encoder.n_components=4")
    printed = capsys.readouterr().out
    assert "Duplicates or overlaps: 6" in printed
    assert "Parts of one recording, which our folds keep together: 4 files" in printed


def test_a_near_copy_across_a_given_split_is_reported(tiny_set, tmp_path):
    encode(tiny_set / "test/left/again.mkv", moving_patch(MOVES["left"], seed=0), crf="28")
    warnings = actrec.check(tiny_set, **small(tmp_path)).warnings
    assert any("copies of training videos" in text and "again.mkv" in text for text in warnings)


def test_clips_of_one_fixed_scene_are_not_tied(tmp_path):
    """Each begins and ends at rest with the same picture, and some never move."""
    videos = []
    for number, move in enumerate([*MOVES.values(), (0, -2), (0, 0), (0, 0)]):
        out = moving_patch(move, n_frames=20)[10:]
        videos.append(VideoFile(write_video(tmp_path / f"{number}.avi", [out[0], *out, *out[::-1], out[0]])))
    assert near_copies(videos) == continuations(videos) == []


def test_real_clips_of_one_scene_are_not_tied(real_data):
    videos = [VideoFile(path) for path in sorted(real_data.glob("weizmann/*/*.avi"))]
    assert (len(videos), near_copies(videos), continuations(videos)) == (90, [], [])


@pytest.mark.parametrize("classifier", [LinearSVM(), HybridClassifier(width=32, max_epochs=2)], ids=["svm", "hybrid"])
def test_a_class_that_nearly_every_video_shows_trains(tmp_path, classifier):
    labels = [["stand", "wave"]] * 9 + [["clap", "stand"]] * 9 + [["wave"], ["clap"]]
    videos = [moving_patch((2, 0) if "wave" in own else (0, 2), seed=n) for n, own in enumerate(labels)]
    result, _ = actrec.train(videos, labels, **small(tmp_path, classifier=classifier))
    assert len(result.outcomes) == 20
    assert np.isfinite([outcome.scores for outcome in result.outcomes]).all()
