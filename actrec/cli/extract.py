"""The `extract` command. For trajectories it never imports torch."""

from omegaconf import DictConfig

from actrec.cli.config import Builder
from actrec.errors import ActrecError
from actrec.evaluation.results import MAIN


def run(config: DictConfig) -> None:
    builder = Builder(config)
    source, features = builder.build("dataset"), builder.build_each("features")
    builder.check()
    if not builder.run.cache_descriptors:
        raise ActrecError("With cache_descriptors=false there is nothing to extract ahead. Run train.py.")
    features = builder.loaded(features)
    corpus = builder.corpus(source, features[MAIN])
    for each in features.values():
        (supply := builder.supply(corpus, each)).extract()
        counts = supply.descriptor_counts()
        total = sum(counts.values())
        print(f"{corpus.dataset.name}: {total:,} descriptors of {len(counts)} videos in {supply.cache.root}")
        if motionless := sum(not count for count in counts.values()):
            print(f"  Videos with no trajectories: {motionless}")
    for line in corpus.skipped_lines():
        print(f"  Unreadable: {line}")
