"""Whether DAFS may mirror. It helps most actions, but would make "swipe left" and "swipe right" one vector."""

from dataclasses import dataclass, replace

import numpy as np

from actrec.cache.descriptors import DescriptorStore
from actrec.encoders.base import Encoder
from actrec.features.base import Extractor, Features, View
from actrec.features.dafs import DAFS
from actrec.training.fitting import Fitter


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


def directional_classes(plain: np.ndarray, flipped: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The classes that lose at least half of their right answers when the videos are flipped."""
    before, after = targets[plain].sum(0), targets[flipped].sum(0)
    return np.flatnonzero((before > 0) & (2 * after <= before))


def _options(store: DescriptorStore) -> list[DescriptorStore]:
    """The plain, stacked and flipped stores, or none if there is nothing to choose."""
    features = store.features
    if not (isinstance(features, DAFS) and features.mirror == "auto"):
        return []
    plain, stacked = (replace(features, mirror=mirror) for mirror in (False, True))
    return [replace(store, features=option) for option in (plain, stacked, _Flipped(plain))]


def encodings_needed(
    store: DescriptorStore, encoder: Encoder, fitter: Fitter, *, published: bool
) -> list[tuple[Encoder, DescriptorStore]]:
    """Each fitted encoder, with what it encodes, that `settle_mirroring` and the model after it may ask for."""
    pairs = [(store, store)]
    if options := _options(store):
        plain, stacked, flipped = options
        pairs = [(stacked, stacked)] if published else [(plain, plain), (plain, flipped), (stacked, stacked)]
    needed = [(fitter.encoder(encoder, fitted_on), encoded) for fitted_on, encoded in pairs]
    if scout := fitter.scout:
        needed += [(scout.encoder(encoder, own), own) for own, encoded in pairs if own is encoded]
    return needed


def settle_mirroring(
    store: DescriptorStore, encoder: Encoder, fitter: Fitter, *, published: bool
) -> tuple[DescriptorStore, list[str]]:
    """Resolve `mirror="auto"`, and say why.

    A gain on validation videos is not enough by itself: gains in many classes could hide the merging of two. So it
    stays off if a model of plain videos fails to recognise any class once that is flipped.
    """
    if not (options := _options(store)):
        return store, []
    plain, stacked, flipped = options
    if published:
        return stacked, []
    if not fitter.folds:
        return plain, ["Mirroring is off: there are too few videos to validate it."]
    right, right_flipped = fitter.cross_validate(fitter.encoder(encoder, plain), plain, flipped)
    if names := [fitter.task.classes[label] for label in directional_classes(right, right_flipped, fitter.targets)]:
        return plain, [f"Mirroring is off: direction matters to {', '.join(names)}."]
    if not right.all() and fitter.cross_validate(fitter.encoder(encoder, stacked), stacked).sum() > right.sum():
        return stacked, ["Mirroring is on: it helped on validation videos."]
    return plain, ["Mirroring is off: it did not help on validation videos."]
