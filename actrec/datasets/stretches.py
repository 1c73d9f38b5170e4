"""Holding out recordings or, where one has several groups or there is only one, stretches of their time."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby, pairwise

import numpy as np

from actrec.core.errors import ActrecError
from actrec.datasets.base import Clip, Dataset, Split
from actrec.datasets.folds import MAX_FOLDS, Folds, check_number, units
from actrec.datasets.own import Listing, OwnSource
from actrec.datasets.recordings import Fold, Recording, Recordings, Stretch, classes_overlap, gaps_note
from actrec.datasets.ties import with_ties

MARGIN_SECONDS = 2
MOST_MARGIN = 1 / 4  # of a training stretch, at each end


def _between(recording: Recording, before: Sequence[Clip], after: Clip) -> int:
    """The frame in the middle of the gap, or of the overlap."""
    return (max(recording.span(bout).stop for bout in before) + recording.span(after).start) // 2


def stretches_of(recording: Recording) -> list[Stretch]:
    """One for each run of bouts that share their group and their side of a given split."""
    runs = [
        (key, list(run)) for key, run in groupby(recording.bouts, lambda bout: (bout.group, bout in recording.tested))
    ]
    if len(runs) < 2:
        return [Stretch(recording, range(recording.info.frames), recording.video.group, bool(recording.tested))]
    cuts = [
        min(_between(recording, one, other[0]), recording.span(other[0]).stop)
        for (_, one), (_, other) in pairwise(runs)
    ]
    edges = np.maximum.accumulate([0, *cuts, recording.info.frames]).tolist()
    parts = zip(pairwise(edges), runs, strict=True)
    return [Stretch(recording, range(*frames), *key) for frames, (key, _) in parts if frames[0] < frames[1]]


def cut_in_time(stretch: Stretch, number: int) -> list[Stretch]:
    """Up to so many parts with about as many bouts each. They meet between two bouts, if those do not overlap."""
    recording, bouts, cuts = stretch.recording, stretch.bouts, {}
    ends = np.maximum.accumulate([recording.span(bout).stop for bout in bouts]).tolist() if bouts else []
    for index, (end, start) in enumerate(
        zip(ends, (recording.span(bout).start for bout in bouts[1:]), strict=False), start=1
    ):
        cuts[index] = (max(start, (start + end) // 2) if end <= start else start, end > start)
    wanted = (len(bouts) * part / number for part in range(1, number) if cuts)
    chosen = {cuts[min(cuts, key=lambda index: abs(index - place) + 2 * cuts[index][1])][0] for place in wanted}
    edges = sorted({stretch.frames.start, *chosen, stretch.frames.stop})
    return [stretch._replace(frames=range(*frames)) for frames in pairwise(edges)]


def _tied(stretches: Sequence[Stretch], *, by_group: bool) -> list[list[Stretch]]:
    """Sets that must stay together: copies of a recording and, if wanted, a group."""
    clips = [
        each.clip if by_group else replace(each.clip, group=str(n), recording="") for n, each in enumerate(stretches)
    ]
    sets = defaultdict(list)
    for unit, stretch in zip(units(clips), stretches, strict=True):
        sets[unit].append(stretch)
    return list(sets.values())


def _classes(stretches: Sequence[Stretch]) -> set[str]:
    return {label for stretch in stretches for bout in stretch.bouts for label in bout.labels}


def _dealt(sets: Sequence[list[Stretch]], number: int) -> list[list[Stretch]]:
    """Each set goes where its classes are rarest, or else where there is least time. Rare classes go first."""
    classes = [_classes(own) for own in sets]
    counts, folds = Counter(name for own in classes for name in own), [list[Stretch]() for _ in range(number)]
    held = [Counter[str]() for _ in folds]
    for own, names in sorted(
        zip(sets, classes, strict=True), key=lambda pair: min((counts[n] for n in pair[1]), default=np.inf)
    ):
        costs = [
            (sum(has[n] / counts[n] for n in names), sum(x.seconds for x in fold))
            for has, fold in zip(held, folds, strict=True)
        ]
        folds[place := costs.index(min(costs))] += own
        held[place].update(names)
    return folds


def away_from(train: Sequence[Stretch], test: Sequence[Stretch]) -> list[Stretch]:
    """The training stretches, less a margin wherever one touches a held-out one: neighbouring seconds are too alike."""
    touched = {(each.recording, edge) for each in test for edge in (each.frames.start, each.frames.stop)}

    def trimmed(stretch: Stretch) -> Stretch:
        recording, frames = stretch.recording, stretch.frames
        margin = int(min(MARGIN_SECONDS * recording.info.rate, MOST_MARGIN * len(frames)))
        before, after = (margin * ((recording, edge) in touched) for edge in (frames.start, frames.stop))
        return stretch._replace(frames=range(frames.start + before, frames.stop - after))

    return list(map(trimmed, train))


def _joined(stretches: Sequence[Stretch]) -> list[Stretch]:
    """Neighbours of one group, as one."""
    joined: list[Stretch] = []
    for each in stretches:
        if joined and (last := joined[-1])[::2] == each[::2] and last.frames.stop == each.frames.start:
            each = joined.pop()._replace(frames=range(last.frames.start, each.frames.stop))
        joined.append(each)
    return joined


def folds_of(stretches: Sequence[Stretch], wanted: Folds = None) -> tuple[list[Fold], str]:
    """Folds that hold out each stretch once, and what they keep together. There are none if there is only one bout."""

    def count(sets: Sequence[list[Stretch]]) -> int:
        return sum(bool(_classes(own)) for own in sets)

    sets, kind = _tied(stretches, by_group=True), "groups"
    if count(sets) < 2:
        sets, kind = _tied(stretches, by_group=False), "recordings"
    if count(sets) < 2:
        copies = next((own for own in sets if _classes(own)), [])  # which are cut alike
        number = wanted if isinstance(wanted, int) else MAX_FOLDS
        stretches = [part for each in stretches for part in (cut_in_time(each, number) if each in copies else [each])]
        sets, kind = _tied(stretches, by_group=False), "stretches of time"
    check_number(wanted, count(sets))
    if (number := count(sets) if wanted == "groups" else wanted or min(count(sets), MAX_FOLDS)) < 2:
        return [], kind
    tests = [set(test) for test in _dealt(sets, number)]
    sides = [
        [_joined([each for each in stretches if (each in test) == held]) for held in (False, True)] for test in tests
    ]
    return [Fold(away_from(train, test), test) for train, test in sides], kind


def bouts_of(stretches: Sequence[Stretch]) -> list[Clip]:
    return [bout for stretch in stretches for bout in stretch.bouts]


def recordings_dataset(
    source: OwnSource, listing: Listing, recordings: Sequence[Recording], *, scored: bool
) -> Dataset:
    """Its clips are the bouts. Unless it is `scored`, only the training stretches are taken."""
    videos, notes = with_ties([each.video for each in recordings])
    recordings = [replace(each, video=video) for each, video in zip(recordings, videos, strict=True)]
    stretches = [stretch for each in recordings for stretch in stretches_of(each)]
    train, test = ([each for each in stretches if each.tested == held] for held in (False, True))
    trained, folds, kind = away_from(train, test), [Fold(away_from(train, test), test)] * scored, ""
    if scored and not test:
        folds, kind = folds_of(stretches, source.folds)
        if not any(_classes(fold.train) & _classes(fold.test) for fold in folds):
            raise ActrecError(
                f"No class of {source.root} has bouts in two {kind}, so nothing can be tested. Annotate more."
            )
    if not scored:
        recordings = list(dict.fromkeys(each.recording for each in trained))
    if kind == "stretches of time" or (scored and not all(each.is_whole for each in stretches)):
        notes.append(
            f"Stretches of time are held out, with a margin of up to {MARGIN_SECONDS} s that is not trained on."
        )
    numbered = source.chosen(list(enumerate(folds, start=1))) if scored else []
    classes = sorted({label for each in recordings for bout in each.bouts for label in bout.labels})
    several = classes_overlap(recordings, classes)
    return Dataset(
        name=source.name,
        splits=[Split(number, *map(bouts_of, fold)) for number, fold in numbered],
        unsplit=() if test and scored else bouts_of(trained),
        own_split=not (test and scored),
        metric="mAP" if several else "accuracy",
        multi_label=several,
        notes=[*listing.notes, gaps_note(recordings, classes), *notes],
        table=listing.table,
        recordings=Recordings(recordings, [fold for _, fold in numbered], trained),
    )
