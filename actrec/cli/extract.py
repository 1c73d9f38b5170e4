"""The `extract` command. For trajectories it never imports torch."""

from omegaconf import DictConfig

from actrec.cli.config import Builder
from actrec.core.errors import ActrecError
from actrec.core.share import WHOLE, JobShare
from actrec.evaluation.results import MAIN


def extract(builder: Builder, share: JobShare = WHOLE) -> str:
    """Return a summary, if the share is the whole."""
    source, features = builder.build("dataset"), builder.build_each("features")
    builder.check()
    if not builder.run.cache_descriptors:
        raise ActrecError("With cache_descriptors=false there is nothing to extract ahead. Run train.py.")
    features = builder.loaded(features)
    checked_videos, lines = builder.checked_videos(source, features[MAIN]), []
    for extraction in (builder.extraction(checked_videos, each) for each in features.values()):
        extraction.extract(share)
        if share == WHOLE:
            counts = list(extraction.descriptor_counts().values())
            lines += [
                f"{checked_videos.dataset.name}: {sum(counts):,} descriptors of {len(counts)} videos in {extraction.cache.root}"
            ]
            lines += [f"  Videos with no trajectories: {counts.count(0)}"] * (0 in counts)
    return "\n".join([*lines, *(f"  Unreadable: {line}" for line in checked_videos.skipped_lines())])


def run(config: DictConfig) -> None:
    print(extract(Builder(config)))
