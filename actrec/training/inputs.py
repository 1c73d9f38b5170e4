"""Which kind of supply suits some features."""

from typing import Any, cast

from actrec.datasets.checked import CheckedVideos
from actrec.features.base import BatchExtractor, Features
from actrec.training.extraction import Extraction


def extraction_for(
    checked_videos: CheckedVideos, features: Features, *, seed: int, keep: bool, **shared: Any
) -> Extraction:
    """`keep` says whether to cache descriptors. A backbone's always are: they are smaller than a Fisher vector."""
    if getattr(features, "finetune", False):
        from actrec.training.tuned_extraction import TunedExtraction  # noqa: PLC0415 (these two import torch)

        return TunedExtraction(checked_videos, cast(Any, features), seed=seed, **shared)
    if not (keep or isinstance(features, BatchExtractor)):
        from actrec.training.unkept_extraction import UnkeptExtraction  # noqa: PLC0415

        return UnkeptExtraction(checked_videos, features, **shared)
    return Extraction(checked_videos, features, **shared)
