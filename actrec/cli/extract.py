"""The `extract` command. It never imports torch."""

from omegaconf import DictConfig

from actrec.cli.config import Builder


def run(config: DictConfig) -> None:
    builder = Builder(config)
    corpus = builder.corpus(builder.build("features"))
    corpus.extract(workers=builder.run.n_workers)
    counts = corpus.descriptor_counts()
    print(f"{corpus.dataset.name}: {sum(counts.values()):,} descriptors of {len(counts)} videos in {corpus.cache.root}")
    if motionless := sum(not count for count in counts.values()):
        print(f"  Videos with no trajectories: {motionless}")
    for line in corpus.skipped_lines():
        print(f"  Unreadable: {line}")
