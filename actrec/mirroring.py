"""Whether DAFS may mirror. It helps most actions, but would make "swipe left" and "swipe right" one vector."""

from dataclasses import dataclass, replace

import numpy as np

from actrec.cache.descriptors import DescriptorStore
from actrec.encoders.base import Encoder
from actrec.features.base import Extractor, Features, View
from actrec.features.dafs import DAFS
from actrec.fitting import Fitter


@dataclass(frozen=True)
class _Flipped(Features):
    """The features of the mirrored video alone."""

    plain: Features

    @property
    def base(self) -> Extractor:
        return self.plain.base

    @property
    def views(self) -> tuple[View, ...]:
        return tuple(view._replace(mirrored=True) for view in self.plain.views)


def directional_classes(plain: np.ndarray, flipped: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The classes that lose at least half of their right answers when the videos are flipped."""
    before, after = np.bincount(labels, plain), np.bincount(labels, flipped)
    return np.flatnonzero((before > 0) & (2 * after <= before))


def settle_mirroring(
    store: DescriptorStore, encoder: Encoder, fitter: Fitter, *, published: bool
) -> tuple[DescriptorStore, list[str]]:
    """Resolve `mirror="auto"`, and say why.

    A gain on validation videos is not enough by itself: gains in many classes could hide the merging of two. So
    first a model that knows only plain videos must recognise the flipped ones.
    """
    features = store.features
    if not (isinstance(features, DAFS) and features.mirror == "auto"):
        return store, []
    plain, stacked = (replace(store, features=replace(features, mirror=mirror)) for mirror in (False, True))
    if published:
        return stacked, []
    if not fitter.folds:
        return plain, ["Mirroring is off: there are too few videos to validate it."]
    flipped = replace(store, features=_Flipped(plain.features))
    right, right_flipped = fitter.cross_validate(fitter.encoder(encoder, plain), plain, flipped)
    if names := [fitter.classes[label] for label in directional_classes(right, right_flipped, fitter.labels)]:
        return plain, [f"Mirroring is off: direction matters to {', '.join(names)}."]
    if not right.all() and fitter.cross_validate(fitter.encoder(encoder, stacked), stacked).sum() > right.sum():
        return stacked, ["Mirroring is on: it helped on validation videos."]
    return plain, ["Mirroring is off: it did not help on validation videos."]
