"""The `extract` command. For trajectories it never imports torch."""

from omegaconf import DictConfig

from actrec.cli.config import Builder
from actrec.core.errors import ActrecError
from actrec.core.share import WHOLE, JobShare
from actrec.evaluation.results import MAIN


def extract(builder: Builder, share: JobShare = WHOLE) -> str:
    """Return a summary, if the share is the whole."""
    if not builder.config["cache_descriptors"]:
        raise ActrecError("With cache_descriptors=false there is nothing to extract ahead. Run train.py.")
    extractions, lines = builder.extractions(), []
    videos = extractions[MAIN].checked_videos
    for each in extractions.values():
        each.extract(share)
        if share == WHOLE:
            counts = list(each.descriptor_counts().values())
            lines += [
                f"{videos.dataset.name}: {sum(counts):,} descriptors of {len(counts)} videos in {each.cache.root}"
            ]
            lines += [f"  Videos with no trajectories: {counts.count(0)}"] * (0 in counts)
    return "\n".join([*lines, *(f"  Unreadable: {line}" for line in videos.skipped_lines())])


def run(config: DictConfig) -> None:
    print(extract(Builder(config)))
