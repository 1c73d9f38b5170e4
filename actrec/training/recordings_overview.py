"""What `check` says of recordings that are learnt whole."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import median

from actrec.core.errors import first_few
from actrec.core.progress import readable_time
from actrec.datasets.base import Dataset
from actrec.datasets.recordings import Recordings

N_EXAMPLES = 3
FEW_BOUTS = 5


def _bouts(recordings: Recordings) -> dict[str, list[tuple[float, str]]]:
    """Each class's, as their seconds and their group."""
    found = defaultdict(list)
    for recording in recordings.every:
        for bout in recording.bouts:
            start, end = recording.seconds(recording.span(bout))
            for label in bout.labels:
                found[label].append((end - start, bout.group))
    return dict(sorted(found.items()))


def described(dataset: Dataset, recordings: Recordings) -> Iterator[str]:
    """The classes, and the first bouts as they were understood."""
    count, overlap = len(recordings.every), ", which overlap" * dataset.multi_label
    every = [(recording, bout) for recording in recordings.every for bout in recording.bouts]
    classes = f"{len(dataset.task.classes)} classes{overlap}"
    yield f"{dataset.name}: {len(every)} bouts in {count} recording{'s' * (count > 1)}, of {classes}"
    yield "   bouts  groups  in all  median  class"
    for label, own in _bouts(recordings).items():
        seconds, groups = zip(*own, strict=True)
        yield f"{len(own):8}{len(set(groups)):8}{readable_time(sum(seconds)):>8}{median(seconds):6.1f} s  {label}"
    yield ""
    for recording, bout in every[:N_EXAMPLES]:
        start, end = recording.seconds(recording.span(bout))
        yield f"{bout.rows[0]} is {' + '.join(bout.labels)} from {start:.2f} to {end:.2f} s of {bout.path}"


def warnings(recordings: Recordings) -> Iterator[str]:
    classes = _bouts(recordings)
    learnt = [
        [{x for each in side for bout in each.bouts for x in bout.labels} for side in fold] for fold in recordings.folds
    ]
    untested = sorted(set(classes).difference(*(train & test for train, test in learnt)))
    few = [label for label, own in classes.items() if len(own) < FEW_BOUTS and label not in untested]
    for heading, names in (
        ("Classes that will be trained on, but not tested", untested),
        (f"Classes with under {FEW_BOUTS} bouts", few),
    ):
        if names:
            yield f"{heading}: {len(names)}\n{first_few(names, 20)}"
