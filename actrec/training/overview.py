"""What a data set holds, what is wrong with it, and what training on it will cost. Nothing is cached or changed."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import median

from actrec.cache.store import readable_size
from actrec.classifiers.base import Classifier
from actrec.core.errors import ActrecError, first_few
from actrec.core.progress import readable_time
from actrec.datasets.base import Dataset
from actrec.datasets.checked import CheckedVideos
from actrec.datasets.folds import copies, independent_clips
from actrec.evaluation.results import MAIN
from actrec.features.base import Extractor
from actrec.features.deep.backbone import Backbone
from actrec.training import recordings_overview
from actrec.training.estimate import Estimate, estimate
from actrec.training.experiment import Experiment
from actrec.training.preflight import leaks
from actrec.video.file import VideoFile
from actrec.video.motion_map import places_of_motion

MIN_VIDEOS = 5
IMBALANCE = 5
LISTED = 20


@dataclass(frozen=True, repr=False)
class Overview:
    """What `check` found. `faults` would stop the training, and `warnings` would not. Print it for the whole text."""

    description: list[str]
    warnings: list[str]
    faults: list[str]
    estimate: Estimate | None

    def __repr__(self) -> str:
        found = [*(f"Warning: {text}" for text in self.warnings), *(f"Error: {text}" for text in self.faults)]
        return "\n".join([*self.description, "", *(found or ["No unreadable videos, duplicates or leaks."])])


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


def _formats(checked_videos: CheckedVideos) -> Iterator[str]:
    infos = list(checked_videos.readable_infos(checked_videos.dataset.videos).values())
    seconds, reader = [info.seconds for info in infos], checked_videos.reader(checked_videos.dataset.clips)
    yield f"Sizes:   {_commonest(f'{info.shape[1]}x{info.shape[0]}' for info in infos)}"
    yield f"Rates:   {_commonest(f'{info.rate:.0f} fps' for info in infos)}"
    spread = f"{min(seconds):.1f} to {max(seconds):.1f} s, median {median(seconds):.1f} s"
    yield f"Lengths: {spread}, {readable_time(sum(seconds))} in all"
    if reader.short_side:
        yield f"Working: a short side of {reader.short_side} pixels, at {reader.rate:g} fps"
    yield _motion(checked_videos.commonest_kind())


def _motion(videos: Sequence[VideoFile]) -> str:
    (height, width), region, places = videos[0].whole.shape, videos[0].region, places_of_motion(videos)
    found = f"at {' and '.join(map(str, places))} (x,y,width,height)" if places else "none was seen"
    return f"Motion:  {found} in the {f'region {region}' if region else f'{width}x{height} frames'}"


def _plan(dataset: Dataset) -> str:
    if not dataset.own_split:
        return f"Split:   as given{f', {len(dataset.splits)} of them' * (len(dataset.splits) > 1)}"
    folds = (
        f"{len(dataset.splits)} folds"
        if len(dataset.splits) > 1
        else f"a fold of {len(dataset.splits[0].test)} {'bouts' if dataset.recordings else 'videos'}"
    )
    return f"Split:   scored on {folds}, then refitted on all the videos"


def _listed(heading: str, items: Sequence[str]) -> list[str]:
    return [f"{heading}: {len(items)}\n{first_few(items, LISTED)}"] if items else []


def _warnings(checked_videos: CheckedVideos, extractor: Extractor) -> Iterator[str]:
    clips = checked_videos.readable(checked_videos.dataset.clips)
    yield from _listed("Unreadable videos", checked_videos.skipped_lines())
    if recordings := checked_videos.dataset.recordings:
        yield from (*recordings_overview.warnings(recordings), *leaks(checked_videos))
        return
    sets = [[clips[index] for index in same] for same in copies(clips)]
    for agreeing, heading in ((True, "Duplicates or overlaps"), (False, "Duplicates or overlaps with other labels")):
        chosen = [same for same in sets if (len({clip.labels for clip in same}) == 1) == agreeing]
        yield from _listed(heading, [" = ".join(clip.name for clip in same) for same in chosen])
    yield from leaks(checked_videos)
    if extractor.reads_video and clips:
        reader = checked_videos.reader(clips)
        short = [clip.name for clip in clips if reader.length(checked_videos.infos[clip]) < extractor.least_frames]
        yield from _listed(f"Videos under {extractor.least_frames} frames, which give no trajectories", short)
    counts = Counter(label for clip in clips for label in clip.labels)
    yield from _listed(f"Classes with under {MIN_VIDEOS} videos", sorted(n for n in counts if counts[n] < MIN_VIDEOS))
    if counts and max(counts.values()) > IMBALANCE * min(counts.values()):
        (common, most), *_, (rare, least) = counts.most_common()
        yield f"{common} has {most} videos and {rare} {least}, so read each class's recall beside the score."


def _costs(cost: Estimate, experiment: Experiment, free: int) -> Iterator[str]:
    tuned = any(getattr(extraction.features, "finetune", False) for extraction in experiment.extractions.values())
    besides = "fine-tuning and the classifier" if tuned else "the classifier"
    besides += " and the temporal model" * bool(experiment.checked_videos.dataset.recordings)
    times = f"{readable_time(cost.extraction)} to extract and {readable_time(cost.encoding)} to encode"
    if not cost.extraction:
        times = f"{readable_time(cost.encoding)} to encode the cached descriptors"
    yield f"Time:    about {times} with {experiment.workers} workers, besides {besides}"
    yield f"Disk:    about {readable_size(cost.descriptors + cost.vectors)} of cache, with {readable_size(free)} free"
    features = (extraction.features.base for extraction in experiment.extractions.values())
    if weights := sum(x.nbytes for each in features if isinstance(each, Backbone) for x in each.state.values()):
        yield f"Model:   the backbones' weights add up to {readable_size(weights)}"


def overview(experiment: Experiment, classifier: Classifier) -> Overview:
    checked_videos, dataset, extraction = (
        experiment.checked_videos,
        experiment.checked_videos.dataset,
        experiment.extractions[MAIN],
    )
    are_videos, faults, cost = extraction.features.base.reads_video, [], None
    kind = f"{len(dataset.task.classes)} classes{', several to a video' * dataset.multi_label}"
    description = [f"{dataset.name}: {len(dataset.clips)} videos in {kind}", *_class_table(dataset), ""]
    if dataset.recordings:
        description = list(recordings_overview.described(dataset, dataset.recordings))
    description += [
        *(_formats(checked_videos) if are_videos and checked_videos.infos else ()),
        _plan(dataset),
        *checked_videos.notes(),
        *experiment.notes,
    ]
    for check in (experiment.check, experiment.check_memory):
        try:
            check(classifier)
        except ActrecError as error:
            faults.append(str(error))
    if are_videos and not faults:
        root, free, cost = extraction.cache.root.absolute(), extraction.cache.free_space, estimate(experiment)
        description += _costs(cost, experiment, free)
        if not cost.vectors:
            faults.append("The sampled clips gave no descriptors. Trajectories need motion, and 32 pixels a side.")
        if cost.descriptors + cost.vectors > free:
            faults.append(f"The cache will not fit in {root}. Free some space, or set cache_dir.")
    return Overview(
        description, [*checked_videos.small_actor, *_warnings(checked_videos, extraction.features.base)], faults, cost
    )
