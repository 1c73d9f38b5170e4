"""What a data set holds, what is wrong with it, and what training on it will cost. Nothing is cached or changed."""

import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import median

from actrec.cache.store import readable_size
from actrec.classifiers.base import Classifier
from actrec.corpus import Corpus
from actrec.datasets.base import Dataset
from actrec.datasets.folds import copies, independent_clips
from actrec.errors import ActrecError, first_few
from actrec.estimate import Estimate, estimate
from actrec.evaluation.results import MAIN
from actrec.experiment import Experiment
from actrec.features.base import Extractor
from actrec.preflight import leaks

MIN_VIDEOS = 5
IMBALANCE = 5
LISTED = 20


@dataclass(frozen=True)
class Survey:
    """`faults` would stop the training, and `warnings` would not. Print it for the whole text."""

    description: list[str]
    warnings: list[str]
    faults: list[str]
    estimate: Estimate | None

    def __str__(self) -> str:
        found = [*(f"Warning: {text}" for text in self.warnings), *(f"Error: {text}" for text in self.faults)]
        return "\n".join([*self.description, "", *(found or ["No unreadable videos, duplicates or leaks."])])


def readable_time(seconds: float) -> str:
    return (
        f"{seconds:.0f} s"
        if seconds < 100
        else f"{seconds / 60:.0f} min"
        if seconds < 6000
        else f"{seconds / 3600:.1f} h"
    )


def _commonest(values: Iterable[str]) -> str:
    counts = Counter(values)
    listed = ", ".join(f"{value} ({count})" for value, count in counts.most_common(4))
    return listed + f" and {len(counts) - 4} more" * (len(counts) > 4)


def _class_table(dataset: Dataset) -> Iterator[str]:
    clips = dataset.clips
    columns = {"videos": Counter(label for clip in clips for label in clip.labels)}
    columns["groups"] = independent_clips(clips)
    if not dataset.own_split:
        for name, side in zip(("train", "test"), dataset.splits[0][1:], strict=True):
            columns[name] = Counter(label for clip in side for label in clip.labels)
    yield "".join(f"{name:>8}" for name in columns) + "  class"
    for label in dataset.task.classes:
        yield "".join(f"{counts[label]:8}" for counts in columns.values()) + f"  {label}"


def _formats(corpus: Corpus) -> Iterator[str]:
    infos = list(corpus.infos.values())
    seconds, reader = [info.seconds for info in infos], corpus.reader(corpus.dataset.clips)
    yield f"Sizes:   {_commonest(f'{info.shape[1]}x{info.shape[0]}' for info in infos)}"
    yield f"Rates:   {_commonest(f'{info.rate:.0f} fps' for info in infos)}"
    spread = f"{min(seconds):.1f} to {max(seconds):.1f} s, median {median(seconds):.1f} s"
    yield f"Lengths: {spread}, {readable_time(sum(seconds))} in all"
    if reader.short_side:
        yield f"Working: a short side of {reader.short_side} pixels, at {reader.rate:g} fps"


def _plan(dataset: Dataset) -> str:
    if not dataset.own_split:
        return f"Split:   as given{f', {len(dataset.splits)} of them' * (len(dataset.splits) > 1)}"
    folds = (
        f"{len(dataset.splits)} folds" if len(dataset.splits) > 1 else f"a fold of {len(dataset.splits[0].test)} videos"
    )
    return f"Split:   scored on {folds}, then refitted on all the videos"


def _listed(heading: str, items: Sequence[str]) -> list[str]:
    return [f"{heading}: {len(items)}\n{first_few(items, LISTED)}"] if items else []


def _warnings(corpus: Corpus, extractor: Extractor) -> Iterator[str]:
    dataset, clips = corpus.dataset, corpus.readable(corpus.dataset.clips)
    yield from _listed("Unreadable videos", corpus.skipped_lines())
    sets = [[clips[index] for index in same] for same in copies(clips)]
    for agreeing, heading in ((True, "Duplicates or overlaps"), (False, "Duplicates or overlaps with other labels")):
        chosen = [same for same in sets if (len({clip.labels for clip in same}) == 1) == agreeing]
        yield from _listed(heading, [" = ".join(clip.name for clip in same) for same in chosen])
    yield from dict.fromkeys(leak for split in dataset.splits for leak in leaks(corpus, split))
    if extractor.reads_video and clips:
        reader = corpus.reader(clips)
        short = [clip.name for clip in clips if reader.length(corpus.infos[clip]) < extractor.least_frames]
        yield from _listed(f"Videos under {extractor.least_frames} frames, which give no trajectories", short)
    counts = Counter(label for clip in clips for label in clip.labels)
    yield from _listed(f"Classes with under {MIN_VIDEOS} videos", sorted(n for n in counts if counts[n] < MIN_VIDEOS))
    if counts and max(counts.values()) > IMBALANCE * min(counts.values()):
        (common, most), *_, (rare, least) = counts.most_common()
        yield f"{common} has {most} videos and {rare} {least}, so read each class's recall beside the score."


def _costs(cost: Estimate, experiment: Experiment, free: int) -> Iterator[str]:
    tuned = any(getattr(supply.features, "finetune", False) for supply, _ in experiment.pairs.values())
    besides = "fine-tuning and the classifier" if tuned else "the classifier"
    times = f"{readable_time(cost.extraction)} to extract and {readable_time(cost.encoding)} to encode"
    yield f"Time:    about {times} with {experiment.workers} workers, besides {besides}"
    yield f"Disk:    about {readable_size(cost.descriptors + cost.vectors)} of cache, with {readable_size(free)} free"


def survey(experiment: Experiment, classifier: Classifier) -> Survey:
    corpus, dataset, supply = experiment.corpus, experiment.corpus.dataset, experiment.pairs[MAIN].supply
    are_videos, faults, cost = supply.features.base.reads_video, [], None
    kind = f"{len(dataset.task.classes)} classes{', several to a video' * dataset.multi_label}"
    description = [f"{dataset.name}: {len(dataset.clips)} videos in {kind}", *_class_table(dataset), ""]
    description += [*(_formats(corpus) if are_videos and corpus.infos else ()), _plan(dataset), *corpus.notes()]
    for check in (experiment.check, experiment.check_memory):
        try:
            check(classifier)
        except ActrecError as error:
            faults.append(str(error))
    if are_videos and not faults:
        root, cost = supply.cache.root.absolute(), estimate(experiment)
        free = shutil.disk_usage(next(folder for folder in (root, *root.parents) if folder.exists())).free
        description += _costs(cost, experiment, free)
        if not cost.vectors:
            faults.append("The sampled clips gave no descriptors. Trajectories need motion, and 32 pixels a side.")
        if cost.descriptors + cost.vectors > free:
            faults.append(f"The cache will not fit in {root}. Set cache_dir, or use cache_descriptors=false.")
    return Survey(description, list(_warnings(corpus, supply.features.base)), faults, cost)
