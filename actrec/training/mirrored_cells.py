"""Whether a temporal model may also learn from its recordings' mirror images.

They double a small set, but would make "turn left" and "turn right" one class. Letters: n cells, f features, s states.
"""

from collections.abc import Callable, Sequence
from itertools import compress

import torch
from torch import Tensor

from actrec.datasets.recordings import Stretch
from actrec.datasets.stretches import bouts_of
from actrec.features.base import BatchExtractor
from actrec.features.dafs import DAFS
from actrec.temporal.scores import runs
from actrec.training.cell_features import CellFeatures
lazy from actrec.lightning.temporal import CellSequence

MOST_SECONDS = 20 * 60  # more gain little, and would take twice as long
N_FOLDS = 5
RIDGE = 3  # times the number of cells
CLASS_LOSS, WHOLE_LOSS = 0.15, 0.01  # of the cells that are right


def may_mirror(cells: CellFeatures, train: Sequence[Stretch]) -> bool:
    every = [store.features for store in cells.stores[:-1] if not isinstance(store.features, BatchExtractor)]
    is_open = bool(every) and all(isinstance(features, DAFS) and features.mirror == "auto" for features in every)
    return is_open and sum(each.seconds for each in train) <= MOST_SECONDS and len(bouts_of(train)) >= N_FOLDS


def _bout_folds(sequences: Sequence[CellSequence]) -> tuple[Tensor, Tensor]:
    """Each cell's fold (n,), where each state's runs are dealt out in turn, and each state's number of runs (s,)."""
    folds, counts = [], torch.zeros(sequences[0].targets.shape[1], dtype=torch.long)
    for _, _, targets in sequences:
        folds.append(own := torch.arange(len(targets)) * N_FOLDS // len(targets))
        for state, shown in enumerate(targets.T.numpy()):
            for start, stop in runs(shown).tolist():
                own[start:stop] = counts[state] % N_FOLDS
                counts[state] += 1
    return torch.cat(folds), counts


def _mixed(own: Tensor, images: Tensor, targets: Tensor, directional: Tensor) -> Tensor:
    """The images (n, f), but the cells of the `directional` (s,) states as they are, so that each keeps its share."""
    return torch.where(targets[:, directional].any(1, keepdim=True), own, images)


def _right(own: Tensor, others: Tensor, targets: Tensor, folds: Tensor, multi_label: bool) -> Tensor:
    """How many cells of each state (s,) a ridge regression finds, if it also learns from `others` of the same."""
    found = torch.zeros_like(targets)
    for held in (folds == fold for fold in range(N_FOLDS)):
        x, y = torch.cat([own[~held], others[~held]]), targets[~held].repeat(2, 1).float()
        x, mean = x - x.mean(0), x.mean(0)
        weights = torch.linalg.solve(x.T @ x + (RIDGE * len(x) + 1) * torch.eye(x.shape[1]), x.T @ y)
        scores = (own[held] - mean) @ weights + y.mean(0)
        found[held] = scores > 0.5 if multi_label else scores == scores.amax(1, keepdim=True)
    return (found & targets).sum(0)


def mirror_images(
    cells: CellFeatures, train: Sequence[Stretch], *, background: bool
) -> tuple[Callable[[Sequence[Stretch]], list[CellSequence]], list[str]]:
    """What gives the further sequences to train on, if any, and why. A class with one bout cannot be tried."""
    if not may_mirror(cells, train):
        return lambda _: [], []
    plain, flipped = (each.sequences(train, background=background) for each in (cells, cells.mirrored))
    (folds, counts), known = _bout_folds(plain), torch.cat([each.known for each in plain])
    own, images = (torch.cat([each.features for each in side])[known].float() for side in (plain, flipped))
    targets, several = torch.cat([each.targets for each in plain])[known], cells.task.multi_label
    before, directional = _right(own, own, targets, folds[known], several), counts < 2
    while True:  # the images of the class that is most harmed are left out, and the others are tried again
        lost = before - _right(own, _mixed(own, images, targets, directional), targets, folds[known], several)
        if not ((harmed := lost > CLASS_LOSS * before) & ~directional).any():
            break
        directional[(lost / before.clamp(min=1)).masked_fill(directional, 0).argmax()] = True
    names = ", ".join(compress([*cells.task.classes, "the background"], directional & (counts > 1)))
    if harmed.any() or directional.all():
        return lambda _: [], [f"Mirroring is off: direction matters to {names}."]
    if lost.sum() > WHOLE_LOSS * before.sum():
        return lambda _: [], ["Mirroring is off: it did not help on validation bouts."]

    def of(stretches: Sequence[Stretch]) -> list[CellSequence]:
        pairs = zip(
            *(each.sequences(stretches, background=background) for each in (cells, cells.mirrored)), strict=True
        )
        return [x._replace(features=_mixed(x.features, image.features, x.targets, directional)) for x, image in pairs]

    return of, [f"Mirroring is on{f', except for {names}' * bool(names)}."]
