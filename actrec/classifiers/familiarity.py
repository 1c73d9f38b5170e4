"""Whether a vector is like any class at all. Probabilities cannot tell: they only compare the classes.

Letters: n videos, d features, c classes.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from actrec.core.linalg import combine
from actrec.encoders.pca import PCA, Projection

REFUSED_SHARE = 0.04  # of videos of known classes
FEW_HELD_OUT = 7  # fewer show too little of how videos vary, and the bar falls with their number
USUAL_BAR = 0.45  # of the median
MOST_BAR = 0.6  # of the median: videos that are all alike must not make any small difference strange
BLOCK_ROWS = 256


def _class_axes(vectors: Tensor, targets: Tensor, used: Tensor) -> PCA:
    """From the mean of the `used` (n,) vectors to each class's, at unit length."""
    weights = torch.column_stack([targets, torch.ones_like(used)]).T * used
    means = combine(weights / weights.sum(1, keepdim=True).clamp(min=1), vectors)
    return PCA(means[-1].clone(), nn.functional.normalize(means[:-1] - means[-1]) * weights[:-1].any(1, keepdim=True))


def _cosines(axes: PCA | Projection, vectors: Tensor) -> Tensor:
    """(n,), to the nearest axis. A zero vector shows nothing, and so nothing strange."""
    found = [
        (axes(block).amax(1) / (block - axes.mean).norm(dim=1).clamp(min=1e-12)).masked_fill(~block.any(1), 1)
        for block in (each.to(axes.mean.device) for each in vectors.split(BLOCK_ROWS))
    ]
    return torch.cat(found).cpu()


def bar_of(similarities: Tensor, share: float = REFUSED_SHARE) -> float:
    """What a further one of these would fall short of with that chance.

    With too few to tell, it lies between somewhat less than the least of them, and what is usual in larger sets.
    """
    rank, ordered, median = (
        share * (len(similarities) + 1),
        similarities.sort().values.tolist(),
        float(similarities.median()),
    )
    guess = (max(ordered[0], 0) * rank**0.25 * USUAL_BAR * max(median, 0)) ** 0.5
    guess *= min(len(ordered) / FEW_HELD_OUT, 1)
    return min(ordered[int(rank) - 1] if rank >= 1 else guess, MOST_BAR * median)


class Familiarity(nn.Module):
    """A vector's similarity is its cosine to the nearest class's mean, as seen from the mean of all.

    Below the `bar`, it is unlike every class.
    """

    bar: Tensor

    def __init__(self, axes: Projection, bar: float | Tensor) -> None:
        super().__init__()
        self.axes = axes
        self.register_buffer("bar", torch.tensor(float(bar)))

    @classmethod
    def fitted(
        cls, vectors: Tensor, targets: Tensor, folds: Sequence[np.ndarray], share: float = REFUSED_SHARE
    ) -> Familiarity | None:
        """The bar is set on each of the `folds` while it is held out. With no such videos there is none."""
        shown, found = vectors.any(1), []
        for fold in folds:
            held = torch.zeros_like(shown).index_fill_(0, torch.as_tensor(fold), True)
            found.append(_cosines(_class_axes(vectors, targets, shown & ~held), vectors[held & shown]))
        if not sum(map(len, found)):
            return None
        return cls(Projection.of(_class_axes(vectors, targets, shown)), bar_of(torch.cat(found), share))

    @classmethod
    def restored(cls, state: dict[str, Tensor]) -> Familiarity | None:
        axes = {name.removeprefix("axes."): tensor for name, tensor in state.items() if name != "bar"}
        return cls(Projection(**axes), state["bar"]) if state else None

    def forward(self, vectors: Tensor) -> Tensor:
        """The similarities (n,), on the CPU."""
        return _cosines(self.axes, vectors)

    def refuses(self, vectors: Tensor) -> Tensor:
        return self(vectors) < self.bar.cpu()
