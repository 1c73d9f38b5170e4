"""The span of the training vectors, in which a supervised reduction is trained. Letters: n videos, r axes."""

import torch
from torch import Tensor, nn

from actrec.classifiers.base import TrainingSet
from actrec.core.linalg import combine
from actrec.encoders.pca import PCA, principal_axes, row_products

OWN_SHARE_REMOVED = 0.5


def like_new_videos(x: Tensor) -> Tensor:
    """The training vectors (n, r) on their principal axes, each less a share of the part that no other one has.

    A new video has no such part in their span. With many more videos than axes, the leverage is low and little changes.
    """
    duals = x / x.square().sum(0).clamp(min=1e-30)  # each is at right angles to the other rows, if r is n - 1
    leverages, own = (x * duals).sum(1, keepdim=True), nn.functional.normalize(duals)
    return x - OWN_SHARE_REMOVED * leverages * (x * own).sum(1, keepdim=True) * own


def _span_of(products: Tensor, rows: Tensor, max_axes: int) -> tuple[Tensor, Tensor]:
    """The weights (r, rows) that combine these rows into axes, and every video's unit vector (n, r) on them."""
    values, vectors = principal_axes(products[rows[:, None], rows], 1, max_axes)
    weights, with_rows = vectors / values.sqrt(), products[:, rows]
    x = (with_rows.sub_(with_rows[rows].mean(0)) @ weights.T).float()
    x[rows] = like_new_videos(x[rows])
    return weights, nn.functional.normalize(x)


def fit_span(data: TrainingSet, max_axes: int, device: torch.device) -> tuple[PCA, Tensor, Tensor]:
    """The projection on the span, then a network's inputs: while the first fold is held out, and in the refit."""
    products, choosing = row_products(data.vectors, max_axes, device), torch.empty(0)
    if data.folds:
        unseen = products if data.unseen is None else row_products(data.unseen, max_axes, device)
        choosing = _span_of(unseen, torch.as_tensor(data.rest(0), device=device), max_axes)[1]
    weights, final = _span_of(products, torch.arange(len(products), device=device), max_axes)
    return PCA(data.vectors.mean(0).to(device), combine(weights, data.vectors)), choosing, final
