import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from actrec.core.errors import ActrecError
from actrec.datasets import figures
from actrec.datasets.base import Clip
from actrec.datasets.demo import Demo
from actrec.datasets.folder import Folder
from actrec.datasets.folds import held_out_folds
from actrec.datasets.hmdb import JHMDB
from actrec.datasets.sources import source_of
from actrec.datasets.ucf101 import UCF101

TRAIN = ["Run/v_Run_g08_c01.avi 7", "Run/v_Run_g08_c02.avi 7", "Sit/v_Sit_g09_c01.avi 70"]
TEST = ["Run/v_Run_g01_c01.avi"]


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name * 9)
    return root


@pytest.fixture
def ucf(tmp_path):
    root = touch(tmp_path / "ucf", *(f"UCF-101/{line.split()[0]}" for line in TRAIN + TEST))
    (root / "ucfTrainTestlist").mkdir()
    (root / "ucfTrainTestlist/trainlist01.txt").write_text("\n".join(TRAIN))
    (root / "ucfTrainTestlist/testlist01.txt").write_text("\n".join(TEST))
    return root


def test_ucf_labels_and_groups(ucf):
    [split] = UCF101(root=ucf).read().splits
    expected = [("Run", "v_Run_g08"), ("Run", "v_Run_g08"), ("Sit", "v_Sit_g09")]
    assert [(clip.stratum, clip.group) for clip in split.train] == expected
    assert [clip.path for clip in split.test] == [ucf / "UCF-101" / TEST[0]]


@pytest.mark.parametrize(
    "text", ["\ufeff" + " \r\n\r\n".join(TRAIN), "\n".join(TRAIN).replace(" ", "\t").replace("/", "\\")]
)
def test_a_list_saved_another_way_reads_the_same(ucf, text):
    clean = UCF101(root=ucf).read()
    (ucf / "ucfTrainTestlist/trainlist01.txt").write_bytes(text.encode())
    assert UCF101(root=ucf).read() == clean


def test_faults_in_a_published_layout_are_named(ucf):
    for wrong in (ucf.parent, ucf / "UCF-101"):
        with pytest.raises(ActrecError, match=rf"(?s)Did you mean dataset.root={ucf} .*ucfTrainTestlist/.*https://"):
            UCF101(root=wrong).read()
    with pytest.raises(ActrecError, match="not a folder"):
        UCF101(root=ucf / "no" / "where").read()
    with pytest.raises(ActrecError, match=r"trainlist02\.txt is missing"):
        UCF101(root=ucf, split="all").read()
    with pytest.raises(ActrecError, match="has 3"):
        UCF101(root=ucf, split=4).read()
    shutil.rmtree(ucf / "UCF-101" / "Run")
    with pytest.raises(ActrecError, match=r"(?s)3 of the 4 listed videos are missing.*v_Run_g08_c01.*https://"):
        UCF101(root=ucf).read()
    (ucf / "ucfTrainTestlist/testlist01.txt").write_text("\nMy test videos")
    with pytest.raises(ActrecError, match=r"testlist01\.txt, line 2"):
        UCF101(root=ucf).read()


def test_jhmdb_sides(tmp_path):
    touch(tmp_path, "ReCompress_Videos/run/-a (b)_run_f_0.avi", "ReCompress_Videos/run/c_run_f_1.avi", "splits/x")
    (tmp_path / "splits/run_test_split1.txt").write_text("-a (b)_run_f_0.avi 1 \nc_run_f_1.avi 2 \nunused.avi 0 \n")
    [split] = JHMDB(root=tmp_path).read().splits
    assert ([clip.group for clip in split.train], [clip.group for clip in split.test]) == (["-a (b)"], ["c"])


@pytest.mark.parametrize(
    ("name", "label", "source"),
    [
        ("Lena_run2.avi", "Run", "lena"),
        ("person01_boxing_d1.avi", "boxing", "person01"),
        ("7.mp4", "cat", "7.mp4"),
        ("IMG_1234.MOV", "1", "IMG_1234.MOV"),
        ("my_cats.mp4", "cat", "my_cats.mp4"),
    ],
)
def test_sources(name, label, source):
    assert source_of(Path(name), label) == source


def test_a_folder_gives_its_videos_and_nothing_else(tmp_path):
    videos = ["a, [b]/1.MP4", "a, [b]/deep/2.webm", "走/1.mov", "走/2.mpg"]
    touch(tmp_path, *videos, "走/._1.mov", "走/notes.txt", ".DS_Store", "__MACOSX/走/1.mov", "empty/notes.txt")
    dataset = Folder(root=tmp_path, split="all").read()
    assert dataset.task.classes == ["a, [b]", "走"]
    assert dataset.own_split
    assert sorted(clip.path for split in dataset.splits for clip in split.test) == [tmp_path / name for name in videos]


def test_a_folders_split_keeps_people_and_copies_together(tmp_path):
    touch(tmp_path, *(f"{label}/{person}_{label}.avi" for label in ("run", "sit") for person in "abcdefg"))
    shutil.copy(tmp_path / "run/a_run.avi", tmp_path / "run/copy.avi")
    for split in Folder(root=tmp_path, split="all").read().splits:
        assert not {clip.path.name[0] for clip in split.train if "_" in clip.path.name} & {
            clip.path.name[0] for clip in split.test if "_" in clip.path.name
        }
        assert not {clip.path.read_bytes() for clip in split.train} & {clip.path.read_bytes() for clip in split.test}


def test_subfolders_are_groups_even_if_one_class_has_a_single_source(tmp_path):
    touch(tmp_path, *(f"{label}/{person}/{n}.avi" for label in ("run", "sit") for person in "abcde" for n in "12"))
    touch(tmp_path, "jump/z_jump_1.avi", "jump/z_jump_2.avi")
    for split in Folder(root=tmp_path, split="all").read().splits:
        assert {clip.group for clip in split.train} & {clip.group for clip in split.test} <= {"z"}
        assert len({clip.path.parent.name for clip in split.test} - {"jump"}) == 1


@pytest.mark.parametrize(("others", "trained", "tested"), [(["val"], 2, "val"), (["Valid", "test"], 3, "test")])
def test_validation_videos_are_tested_on_only_if_there_are_no_others(tmp_path, others, trained, tested):
    touch(tmp_path, "train/a/1.mp4", "train/b/1.mp4", *(f"{name}/a/1.mp4" for name in others))
    [split] = Folder(root=tmp_path).read().splits
    assert (len(split.train), [clip.path.parts[-3] for clip in split.test]) == (trained, [tested])


@pytest.mark.parametrize(("count", "n_splits"), [(250, 5), (251, 1)])
def test_only_a_small_set_is_cross_validated(tmp_path, count, n_splits):
    touch(tmp_path, *(f"{label}/{number}.mp4" for label in "ab" for number in range(count)))
    assert len(Folder(root=tmp_path).read().splits) == n_splits


def test_a_lone_subfolder_is_a_group_if_others_are_and_an_unknown_side_is_left_out(tmp_path):
    touch(tmp_path, "train/a/Ann/1.avi", "train/a/ben/1.avi", "train/b/ann/1.avi", "spare/c/1.avi")
    assert [(clip.stratum, clip.group) for clip in Folder(root=tmp_path).listing().train] == [
        ("a", "ann"),
        ("a", "ben"),
        ("b", "ann"),
    ]


def test_a_given_split_may_repeat_file_names(tmp_path):
    touch(tmp_path, "Training/a/1.avi", "Training/b/1.avi", "testing/a/1.avi")
    [split] = Folder(root=tmp_path).read().splits
    assert [clip.stratum for clip in (*split.train, *split.test)] == ["a", "b", "a"]
    assert split.test[0].group not in {clip.group for clip in split.train}


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["1.mp4", "2.mp4"], "one level too deep"),
        (["set/a/1.mp4", "set/b/1.mp4"], "Did you mean dataset.root=.*set"),
        (["a/1.mp4", "a/2.mp4", "b/1.mp4"], r"(?s)needs two different videos.*b"),
        (["train/a/1.mp4", "train/b/1.mp4", "test/1.mp4"], "test has no class folders"),
    ],
)
def test_folders_that_cannot_be_used(tmp_path, names, message):
    with pytest.raises(ActrecError, match=message):
        Folder(root=touch(tmp_path, *names)).read()


@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 9)), min_size=1, max_size=40), st.integers(0, 9))
def test_folds_never_part_a_group_or_take_a_whole_class(rows, seed):
    clips = [Clip(Path(f"absent/{index}"), (label,), str(group)) for index, (label, group) in enumerate(rows)]
    for index, clip in enumerate(clips):
        vars(clip)["identity"] = str(index)
    folds = held_out_folds(clips, seed=seed)
    assert sum(map(len, folds)) == len({index for fold in folds for index in fold})
    for fold in folds:
        rest = [clip for index, clip in enumerate(clips) if index not in fold]
        assert not {clips[index].group for index in fold} & {clip.group for clip in rest}
        assert {clip.stratum for clip in rest} == {clip.stratum for clip in clips}


def test_the_demos_steps_are_mirror_images():
    for swing, progress in np.random.default_rng(0).random((5, 2)):
        left, right = (figures.ACTIONS[name](swing, progress) for name in ("step_left", "step_right"))
        assert left == right._replace(travel=-right.travel)


def test_the_demo_writes_nothing_among_other_videos(tmp_path):
    with pytest.raises(ActrecError, match="dataset=folder"):
        Demo(root=touch(tmp_path, "cat/1.mp4")).read()
    assert [path.name for path in tmp_path.iterdir()] == ["cat"]
