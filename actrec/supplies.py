"""Which kind of supply suits some features."""

from typing import Any, cast

from actrec.corpus import Corpus
from actrec.features.base import BatchExtractor, Features
from actrec.supply import Supply


def supply_for(corpus: Corpus, features: Features, *, seed: int, keep: bool, **shared: Any) -> Supply:
    """`keep` says whether to cache descriptors. A backbone's always are: they are smaller than a Fisher vector."""
    if getattr(features, "finetune", False):
        from actrec.tuned_supply import TunedSupply  # noqa: PLC0415 (these two import torch)

        return TunedSupply(corpus, cast(Any, features), seed=seed, **shared)
    if not (keep or isinstance(features, BatchExtractor)):
        from actrec.transient import TransientSupply  # noqa: PLC0415

        return TransientSupply(corpus, features, **shared)
    return Supply(corpus, features, **shared)
