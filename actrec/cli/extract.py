"""The `extract` command. For trajectories it never imports torch."""

from omegaconf import DictConfig

from actrec.cli.config import Builder
from actrec.errors import ActrecError
from actrec.evaluation.results import MAIN
from actrec.share import WHOLE, Share


def extract(builder: Builder, share: Share = WHOLE) -> str:
    """Return a summary, if the share is the whole."""
    source, features = builder.build("dataset"), builder.build_each("features")
    builder.check()
    if not builder.run.cache_descriptors:
        raise ActrecError("With cache_descriptors=false there is nothing to extract ahead. Run train.py.")
    features = builder.loaded(features)
    corpus, lines = builder.corpus(source, features[MAIN]), []
    for supply in (builder.supply(corpus, each) for each in features.values()):
        supply.extract(share)
        if share == WHOLE:
            counts = list(supply.descriptor_counts().values())
            lines += [
                f"{corpus.dataset.name}: {sum(counts):,} descriptors of {len(counts)} videos in {supply.cache.root}"
            ]
            lines += [f"  Videos with no trajectories: {counts.count(0)}"] * (0 in counts)
    return "\n".join([*lines, *(f"  Unreadable: {line}" for line in corpus.skipped_lines())])


def run(config: DictConfig) -> None:
    print(extract(Builder(config)))
