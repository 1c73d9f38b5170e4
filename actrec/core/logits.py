"""From a classifier's logits to a loss, and to probabilities by temperature scaling (Guo et al., ICML 2017).

All classes share one positive scale and one shift, so their order never changes. As in Platt's method, the targets
are smoothed by the number of videos: twelve right answers out of twelve justify 93 %, and not certainty.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

HALVINGS = 14
MAX_DOUBLINGS = 8
MAX_SHIFT = 32


def probabilities(logits: Tensor, *, multi_label: bool) -> Tensor:
    return logits.sigmoid() if multi_label else logits.softmax(-1)


def cross_entropy(logits: Tensor, targets: Tensor, *, multi_label: bool) -> Tensor:
    """The hybrid paper's equations 1 and 2, averaged over the videos: (...) from `logits` (n, ..., c) and `targets`."""
    targets = targets.to(logits.dtype).expand_as(logits)
    if multi_label:
        return nn.functional.binary_cross_entropy_with_logits(logits, targets, reduction="none").sum(-1).mean(0)
    return nn.functional.cross_entropy(logits.movedim(-1, 1), targets.movedim(-1, 1), reduction="none").mean(0)


def _root(rising: Callable[[Tensor], Tensor], start: Tensor, reach: float) -> Tensor:
    """Bisection within `reach` of `start`, for many problems at once."""
    for halving in range(1, HALVINGS + 1):
        start = start - rising(start).sign() * (reach / 2**halving)
    return start


def _smoothed(targets: Tensor, multi_label: bool) -> Tensor:
    if multi_label:
        present, absent = targets.sum().double(), (~targets).sum().double()
        return torch.where(targets, (present + 1) / (present + 2), 1 / (absent + 2))
    doubt = 1 / (len(targets) + 2)
    return torch.where(targets, 1 - doubt, doubt / (targets.shape[-1] - 1)).double()


def fit_calibration(logits: Tensor, targets: Tensor, *, multi_label: bool) -> tuple[Tensor, Tensor]:
    """The scales and shifts (m,) with the least cross-entropy, for m classifiers' `logits` (n, m, c).

    `targets` is (n, c) bool. Only the sigmoids of a multi-label task need a shift.
    """
    logits, wanted = logits.double(), _smoothed(targets, multi_label)[:, None]
    centre = logits.mean((0, 2), keepdim=True)
    logits, zero = logits - centre, torch.zeros_like(centre)

    def excess(scale: Tensor, shift: Tensor) -> Tensor:
        return probabilities(logits * scale + shift, multi_label=multi_label) - wanted

    def best_shift(scale: Tensor) -> Tensor:
        if not multi_label:
            return zero
        return _root(lambda shift: excess(scale, shift).sum((0, 2), keepdim=True), zero, MAX_SHIFT)

    def slope(doublings: Tensor) -> Tensor:
        return (excess(scale := 2**doublings, best_shift(scale)) * logits).sum((0, 2), keepdim=True)

    scale = 2 ** _root(slope, zero, MAX_DOUBLINGS)
    return scale.flatten(), ((best_shift(scale) - scale * centre) * multi_label).flatten()
