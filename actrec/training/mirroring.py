"""Whether DAFS may mirror. It helps most actions, but would make "swipe left" and "swipe right" one vector."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from actrec.cache.descriptors import DescriptorStore
from actrec.encoders.base import Encoder
from actrec.features.base import Features
from actrec.features.dafs import DAFS, Flipped
from actrec.training.fitting import Fitter

CLEAR_LOSS = 3  # right answers of one class, all lost


def directional_classes(plain: np.ndarray, flipped: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The classes that lose at least half of their right answers when the videos are flipped."""
    before, after = targets[plain].sum(0), targets[flipped].sum(0)
    return np.flatnonzero((before > 0) & (2 * after <= before))


class Options(NamedTuple):
    plain: Features
    stacked: Features
    flipped: Features


def _options(features: Features) -> Options | None:
    """None if there is nothing to choose."""
    if not (isinstance(features, DAFS) and features.mirror == "auto"):
        return None
    plain, stacked = (replace(features, mirror=mirror) for mirror in (False, True))
    return Options(plain, stacked, Flipped(plain))


class Fit(NamedTuple):
    """An encoder that is fitted on the first of these `features`, and encodes each."""

    features: tuple[Features, ...]
    without_first_fold: bool = False


def possible_fits(features: Features, *, published: bool, refits: bool) -> list[Fit]:
    """The encoders that may be needed: all that `settle_mirroring`, and the model after it, may ask for."""
    if not (options := _options(features)):
        fits = [Fit((features,))]
    else:
        fits = [Fit((options.plain, options.flipped))] * (not published) + [Fit((options.stacked,))]
    return fits + [Fit(fit.features[:1], without_first_fold=True) for fit in fits] * refits


def settle_mirroring(
    store: DescriptorStore, encoder: Encoder, fitter: Fitter, *, published: bool
) -> tuple[DescriptorStore, list[str]]:
    """Resolve `mirror="auto"`, and say why.

    A gain on validation videos is not enough by itself: gains in many classes could hide the merging of two. So it
    stays off if a model of plain videos fails to recognise any class once that is flipped. Where the first fold
    makes that plain, the others are not flipped.
    """
    if not (options := _options(store.features)):
        return store, []
    plain, stacked, flipped = (replace(store, features=option) for option in options)
    if published:
        return stacked, []
    if not fitter.folds:
        return plain, ["Mirroring is off: there are too few videos to validate it."]
    fitted, targets = fitter.encoder(encoder, plain), fitter.targets
    right, right_flipped, *_ = fitter.cross_validate(fitted, plain, flipped, first_only=True)
    labels = np.flatnonzero((targets[right].sum(0) >= CLEAR_LOSS) & ~targets[right_flipped].any(0))
    if not len(labels):
        right, right_flipped, right_pooled = fitter.cross_validate(fitted, plain, flipped)
        labels = directional_classes(right, right_flipped, targets)
    if names := [fitter.task.classes[label] for label in labels.tolist()]:
        return plain, [f"Mirroring is off: direction matters to {', '.join(names)}."]
    if right_pooled.sum() > right.sum():
        return stacked, ["Mirroring is on: it helped on validation videos."]
    return plain, ["Mirroring is off: it did not help on validation videos."]
