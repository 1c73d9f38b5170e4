"""The `extract` command. It never imports torch."""

from omegaconf import DictConfig

from actrec.cli.config import Builder
from actrec.errors import ActrecError


def run(config: DictConfig) -> None:
    builder = Builder(config)
    source, features = builder.build("dataset"), builder.build("features")
    builder.check()
    if not builder.run.cache_descriptors:
        raise ActrecError("With cache_descriptors=false there is nothing to extract ahead. Run train.py.")
    corpus = builder.corpus(source, features)
    corpus.extract(workers=builder.run.n_workers)
    counts = corpus.descriptor_counts()
    print(f"{corpus.dataset.name}: {sum(counts.values()):,} descriptors of {len(counts)} videos in {corpus.cache.root}")
    if motionless := sum(not count for count in counts.values()):
        print(f"  Videos with no trajectories: {motionless}")
    for line in corpus.skipped_lines():
        print(f"  Unreadable: {line}")
