"""The metrics of timelines and their smoothing, against cases worked out by hand and against slow, obvious versions."""

from itertools import groupby, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from actrec.temporal.order import splices_for
from actrec.temporal.scores import Tally
from actrec.temporal.smoothing import Smoothing


def frames(text):
    return np.array([[letter == name for name in "abc"] for letter in text])


def tally(truth, found):
    """A letter for each frame. `.` is background, and `?` is not annotated."""
    return Tally.of(frames(truth), frames(found), np.array([letter != "?" for letter in truth]))


@pytest.mark.parametrize(
    ("truth", "found", "expected"),
    [
        ("aaaa..bbbb", "aaaa..bbbb", (100, 100, 100, 100, 100)),
        # a's IoU is 2/4, and b's 4/6.
        ("aaaa..bbbb", "..aabbbbbb", (60, 100, 100, 100, 100)),
        # a b a for a: two insertions of three. The pieces' IoUs are 0.4 and 0.5, and only one may be a hit.
        ("aaaaaaaaaa", "aaaabaaaaa", (90, 100 / 3, 50, 50, 50)),
        # An IoU of 1/5 passes only the first bar. c is missed: precision 1, recall 1/2.
        ("aaaaaccccc", "a.........", (10, 50, 200 / 3, 0, 0)),
        # Nothing that is found where nobody annotated counts, and the two bouts stay two.
        ("aa????aa", "aabbccaa", (100, 100, 100, 100, 100)),
        ("aa????aa", "aaaaaabb", (50, 50, 50, 50, 50)),
        ("......", "..bb..", (200 / 3, 0, 0, 0, 0)),
        ("......", "......", (100, 100, 100, 100, 100)),
    ],
)
def test_scores_worked_out_by_hand(truth, found, expected):
    assert list(tally(truth, found).scores().values()) == pytest.approx(expected)


def test_frames_and_segments_are_pooled_and_edit_is_the_recordings_mean():
    total = Tally.total([tally("aaaabbbb", "aaaabbbb"), tally("cc", "aa")]).scores()
    assert total == pytest.approx({"accuracy": 80, "edit": 50, "f1_10": 200 / 3, "f1_25": 200 / 3, "f1_50": 200 / 3})


def test_classes_that_overlap_are_matched_class_by_class():
    truth, found = frames("aaaaaa..") | frames("..bbbbbb"), frames("aaaaaa..") | frames("......bb")
    scores = Tally.of(truth, found, np.ones(8, bool)).scores()
    assert scores == pytest.approx({"accuracy": 50, "edit": 200 / 3, "f1_10": 100, "f1_25": 100, "f1_50": 50})


def segments(text):
    places = [(name, {place for place, _ in run}) for name, run in groupby(enumerate(text), lambda pair: pair[1])]
    return [each for each in places if each[0] != "."]


def slow_scores(truth, found):
    true, said = segments(truth), segments(found)
    costs = np.add.outer(range(len(true) + 1), range(len(said) + 1))
    for row, column in product(range(len(true)), range(len(said))):
        changed = costs[row, column] + (true[row][0] != said[column][0])
        costs[row + 1, column + 1] = min(changed, costs[row, column + 1] + 1, costs[row + 1, column] + 1)
    scores = [100 * (1 - costs[-1, -1] / max(len(true), len(said)))]
    for bar in (0.1, 0.25, 0.5):
        used = set()
        for name, own in said:
            shares = [len(own & other) / len(own | other) * (name == label) for label, other in true]
            used |= {np.argmax(shares)} if max(shares) >= bar else set()
        scores.append(200 * len(used) / (len(true) + len(said)))
    return scores


RUNS = st.lists(st.tuples(st.sampled_from("abc."), st.integers(1, 9)), min_size=4, max_size=12)


@given(RUNS, RUNS)
def test_scores_equal_the_slow_ones(one, other):
    truth, found = (("a" + "".join(name * length for name, length in own)).ljust(60, ".")[:60] for own in (one, other))
    assert list(tally(truth, found).scores().values())[1:] == pytest.approx(slow_scores(truth, found))


@given(st.integers(0, 1000))
def test_viterbi_finds_the_best_of_all_paths(seed):
    rng = np.random.default_rng(seed)
    smoothing, found = Smoothing(rng.integers(0, 20, (1, 3, 3)), weight=0.5), rng.dirichlet([1] * 3, 5)
    moves = np.log((smoothing.counts[0] + 2 / 3) / (smoothing.counts[0] + 2 / 3).sum(1, keepdims=True))

    def score(path):
        return 0.5 * np.log(found[range(5), path]).sum() + moves[path[:-1], path[1:]].sum()

    chosen = smoothing.states(found, multi_label=False).argmax(1)
    assert score(chosen) == pytest.approx(max(score(np.array(path)) for path in product(range(3), repeat=5)))


@given(st.integers(0, 1000), st.integers(1, 7), st.booleans())
def test_going_on_from_earlier_cells_gives_the_end_of_the_whole_path(seed, cut, several):
    rng = np.random.default_rng(seed)
    smoothing, found = Smoothing(rng.integers(0, 20, (3, 2, 2) if several else (1, 3, 3))), rng.dirichlet([1] * 3, 8)
    rest = smoothing.states(
        found[cut:], multi_label=several, after=smoothing.advanced(None, found[:cut], multi_label=several)
    )
    np.testing.assert_array_equal(rest, smoothing.states(found, multi_label=several)[cut:])


def test_smoothing_follows_how_long_the_annotated_bouts_last():
    flicker = np.array([[0.9, 0.1]] * 6 + [[0.02, 0.98]] + [[0.9, 0.1]] * 6)
    for annotated, n_changed in (("a" * 200 + "b" * 200 + "a", 0), ("aaaab" * 80, 1)):
        smoothing = Smoothing.counted([frames(annotated)[:, :2]], multi_label=False)._replace(weight=1)
        assert smoothing.states(flicker, multi_label=False)[:, 1].sum() == n_changed


def test_only_actions_that_come_in_any_order_are_spliced():
    rng = np.random.default_rng(0)
    procedure, any_order = np.arange(60) % 5, rng.integers(0, 5, 60)
    assert [splices_for([np.eye(5, dtype=bool)[order.repeat(10)]]) for order in (procedure, any_order)] == [0, 8]
