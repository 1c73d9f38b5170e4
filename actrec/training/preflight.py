"""Reasons to refuse or to doubt a run, found before the long work."""

from collections import defaultdict

from actrec.cache.store import readable_size
from actrec.classifiers.base import Classifier
from actrec.core.errors import ActrecError, first_few
from actrec.core.hardware import available_memory
from actrec.datasets.base import Clip, Dataset, Split
from actrec.datasets.checked import CheckedVideos
from actrec.datasets.folds import copies


def check_classes(checked_videos: CheckedVideos) -> None:
    checked_videos.check()
    dataset, classes = checked_videos.dataset, checked_videos.dataset.task.classes
    if len(classes) < 2:
        raise ActrecError(f"Training needs at least two classes, and has only: {', '.join(classes)}.")
    for where, train in {f" in split {n}": train for n, train, _ in dataset.splits}.items() or [("", dataset.clips)]:
        labels = [set(clip.labels) for clip in checked_videos.readable(train)]
        if untrained := sorted(set(classes).difference(*labels)):
            raise ActrecError(
                f"These classes have no readable training video{where}. Add some, or remove the "
                f"class:\n{first_few([*untrained, *checked_videos.skipped_lines()], limit=20)}"
            )
    trained = dataset.clips if dataset.own_split else [clip for split in dataset.splits for clip in split.train]
    if everywhere := sorted(set(classes).intersection(*(clip.labels for clip in checked_videos.readable(trained)))):
        raise ActrecError(f"Every training video shows {everywhere[0]}. Add some that do not.")


def _leaked(checked_videos: CheckedVideos, split: Split) -> dict[str, list[Clip]]:
    train, test = checked_videos.readable(split.train), checked_videos.readable(split.test)
    both, groups = [*train, *test], {name for clip in train for name in (clip.group, clip.recording) if name}
    copied = sorted(index for same in copies(both) if min(same) < len(train) for index in same if index >= len(train))
    return {
        "are copies of training videos": [both[index] for index in copied],
        "share a group or source with training videos": [
            clip for clip in test if groups & {clip.group, clip.recording}
        ],
    }


def leaks(checked_videos: CheckedVideos) -> list[str]:
    """What the given splits let from training into testing. It is reported, not refused."""
    found = defaultdict[str, list[Clip]](list)
    dataset = checked_videos.dataset
    for split in () if dataset.recordings and dataset.own_split else dataset.splits:
        for fault, clips in _leaked(checked_videos, split).items():
            found[fault] += clips
    return [
        f"Test videos that {fault}, which may flatter the score: {len(set(clips))}, such as {clips[0].path.name}."
        for fault, clips in found.items()
        if clips
    ]


def check_memory(dataset: Dataset, classifier: Classifier, n_features: int) -> None:
    n_videos = max(map(len, dataset.training_sets))
    vectors = 4 * n_videos * n_features
    choosing = 0 if dataset.published else 3 * vectors  # plain and flipped, and the two joined
    needed = vectors + max(choosing, classifier.memory_needed(n_videos, n_features))
    if needed > (total := available_memory()):
        raise ActrecError(
            f"Training on {n_videos} vectors of {n_features:,} values needs about {readable_size(needed)} of "
            f"memory, and this machine has {readable_size(total)}. Lower encoder.n_components or encoder.n_words, "
            "or a network's classifier.width."
        )
