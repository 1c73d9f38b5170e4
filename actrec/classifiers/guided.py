"""A linear SVM that starts from what the classes' names say, and learns from the videos what they leave unexplained.

Letters: n videos, c classes, p priors.
"""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor
lazy from scipy.optimize import nnls

from actrec.classifiers.base import Classifier, TrainingSet, enough_folds
from actrec.classifiers.calibration import Calibration
from actrec.classifiers.svm import DEFAULT_C, Choices, learnt_from, listed
from actrec.core.linalg import centred_kernel, combine, gram
from actrec.core.logits import cross_entropy, fit_calibration
from actrec.core.settings import checked
from actrec.core.stage import State, section
from actrec.core.task import Task

CHANCE = 2.5  # standard errors: a match of no more may be luck
MAX_STEPS = 30
USUAL_CS = (DEFAULT_C, 10.0, 1.0)


def _own_scores(guesses: Tensor, targets: Tensor) -> Tensor:
    """The sums (p, c) of the `guesses` (p, n, c) for each class over its own videos, in standard deviations."""
    guesses = guesses - guesses.mean(1, keepdim=True)
    return (guesses * targets).sum(1) / guesses.square().mean((1, 2))[:, None].sqrt().clamp(min=1e-9)


def trust_in(guesses: Tensor, targets: Tensor) -> Tensor:
    """For each prior, from 0 if it matches the videos no better than shuffled names might, towards 1."""
    match = _own_scores(guesses, targets).sum(1) / targets.sum().sqrt()
    return 1 - (CHANCE / match.clamp(min=CHANCE)) ** 2


def _strengths(system: Tensor, guesses: Tensor, targets: Tensor) -> Tensor:
    """The factors (p, c) of the centred `guesses`, by generalised least squares with the covariance `system` (n, n).

    Each is lowered by any doubt about its prior, and about the name of its class.
    """
    if not (trust := trust_in(guesses, targets)).any():
        return torch.zeros_like(guesses[:, 0])
    fits = (_own_scores(guesses, targets)[trust > 0].mean(0) / targets.sum(0).clamp(min=1).sqrt()).clamp(0, 1)
    factors, signs = (trust > 0)[:, None] * fits, 2 * targets.double() - 1
    columns = torch.cat([guesses * factors[:, None], (signs - signs.mean(0))[None]])
    *inputs, wanted = torch.linalg.solve_triangular(torch.linalg.cholesky(system), columns, upper=False).flatten(1)
    best = nnls(torch.stack(inputs, 1).cpu().numpy(), wanted.cpu().numpy())[0]
    return (trust * trust.new_tensor(best))[:, None] * factors


def squared_hinge(system: Tensor, signs: Tensor, offsets: Tensor) -> Tensor:
    """The coefficients (n, c) of SVMs whose margins start at the `offsets` (n, c), by Newton's method.

    `system` is the kernel plus 1 / 2C on its diagonal. Each step is a ridge regression on the videos that lie inside
    the margin (Chapelle, Neural Computation, 2007).
    """
    residuals = signs - offsets
    coefficients = torch.cholesky_solve(residuals, torch.linalg.cholesky(system))
    for own, sign, residual in zip(coefficients.T, signs.T, residuals.T, strict=True):
        inside = torch.ones_like(sign, dtype=torch.bool)
        for _ in range(MAX_STEPS):
            inside, before = sign * torch.where(inside, own, residual - system @ own) > 0, inside
            if torch.equal(inside, before):
                break
            rows = inside.nonzero()[:, 0]
            factor = torch.linalg.cholesky(system[rows[:, None], rows])
            own.zero_()[rows] = torch.cholesky_solve(residual[rows, None], factor)[:, 0]
    return coefficients


class Solution(NamedTuple):
    """`coefficients` (c, n) on the training videos, `strengths` (p, c) of the priors, and `bias` (c,)."""

    coefficients: Tensor
    strengths: Tensor
    bias: Tensor


class Validated(NamedTuple):
    c: float
    score: float
    loss: float
    calibration: Calibration


class Compared(NamedTuple):
    """Videos as the solver sees them: their inner `products` (n, n), and the priors' scores, or `guesses` (p, n, c)."""

    products: Tensor
    guesses: Tensor
    targets: Tensor

    def solved(self, rows: np.ndarray, c: float) -> Solution:
        """From the videos in these `rows`. The coefficients of the others are 0."""
        rows = rows[learnt_from(self.products.diagonal()[rows].cpu().numpy(), self.targets[rows].cpu().numpy())]
        products, guesses, targets = self.products[rows[:, None], rows], self.guesses[:, rows], self.targets[rows]
        system, usual, signs = centred_kernel(products), guesses.mean(1), 2 * targets.double() - 1
        system.diagonal().add_(1 / (2 * c))
        strengths = _strengths(system, guesses := guesses - usual[:, None], targets)
        found = squared_hinge(system.add_(1), signs, signs.mean(0) + (strengths[:, None] * guesses).sum(0))
        coefficients, own = products.new_zeros(self.targets.T.shape), (found - found.mean(0)).T
        coefficients[:, rows] = own
        bias = signs.mean(0) + found.sum(0) - own @ products.mean(1) - (strengths * usual).sum(0)
        return Solution(coefficients, strengths, bias)

    def margins(self, trained: np.ndarray, tested: np.ndarray, c: float = DEFAULT_C) -> Tensor:
        """Of the `tested` rows, on the CPU, for an SVM that learns from the `trained` ones."""
        coefficients, strengths, bias = self.solved(trained, c)
        guessed = (strengths[:, None] * self.guesses[:, tested]).sum(0)
        return (self.products[tested] @ coefficients.T + guessed + bias).cpu()

    def validated(self, folds: Sequence[np.ndarray], task: Task, choices: Sequence[float] = USUAL_CS) -> Validated:
        """With the value of C, among the `choices`, that has the least loss on the `folds`."""
        every, targets = np.arange(len(self.targets)), self.targets.cpu()[np.concatenate(folds)]

        def with_(c: float) -> Validated:
            margins = torch.cat([self.margins(np.delete(every, fold), fold, c) for fold in folds])
            scale, shift = fit_calibration(margins[:, None], targets, multi_label=task.multi_label)
            loss = float(cross_entropy(margins * scale + shift, targets, multi_label=task.multi_label))
            calibration = Calibration(scale, shift, n_videos=len(targets), multi_label=task.multi_label)
            return Validated(c, task.score(targets.numpy(), margins.numpy()), loss, calibration)

        return min(map(with_, choices), key=lambda each: each.loss)


def compared(vectors: Tensor, priors: Sequence[Tensor], targets: Tensor, device: torch.device) -> Compared:
    guesses = [vectors @ prior.T for prior in priors]
    stacked = torch.stack(guesses) if guesses else torch.zeros(0, *targets.shape)
    return Compared(gram(vectors, device), stacked.to(device, torch.float64), targets.to(device))


class GuidedSVM(Classifier):
    """One class against the rest, with the squared hinge loss. With `names=False`, the names are not read.

    Of several values of `C`, the best on validation videos is taken, or else the first.
    `forward` gives signed margins. The names end up in the `weight`, so a saved model needs nothing to read text.
    """

    version: ClassVar[int] = 1
    weight: Tensor
    bias: Tensor
    strengths: Tensor

    @checked
    def __init__(self, *, C: Choices = USUAL_CS, names: bool = True) -> None:  # noqa: N803 (as in LinearSVM)
        super().__init__()
        self.C, self.names = C, names

    def fit(self, data: TrainingSet, *, seed: int, device: torch.device) -> None:
        priors, choices = data.priors() if self.names else [], listed(self.C)
        videos = compared(data.vectors, priors, data.targets, device)
        c, calibration = choices[0], Calibration(multi_label=data.task.multi_label)
        if data.folds and data.unseen is not None:
            unseen = compared(data.unseen, data.unseen_priors() if self.names else [], data.targets, device)
            c, *_, calibration = unseen.validated(data.folds[:1], data.task, choices)
        elif data.folds:
            c, *_, calibration = videos.validated(enough_folds(data.folds), data.task, choices)
        coefficients, strengths, bias = videos.solved(np.arange(len(data.targets)), c)
        weight = combine(coefficients, data.vectors)
        for strength, prior in zip(strengths.float(), priors, strict=True):
            weight += strength[:, None] * prior.to(device)
        self.become(weight, bias, strengths, calibration.to(device))

    def become(self, weight: Tensor, bias: Tensor, strengths: Tensor, calibration: Calibration) -> None:
        for name, tensor in {"weight": weight, "bias": bias, "strengths": strengths}.items():
            self.register_buffer(name, tensor.float())
        self.calibration = calibration

    def restore(self, state: State) -> None:
        self.become(state["weight"], state["bias"], state["strengths"], Calibration(**section(state, "calibration")))

    def forward(self, vectors: Tensor) -> Tensor:
        return torch.nn.functional.linear(vectors, self.weight, self.bias)

    def memory_needed(self, n_videos: int, n_features: int) -> int:
        return 40 * n_videos**2

    def notes(self) -> list[str]:
        used = self.strengths.any(0)
        said = f"The names of {int(used.sum())} of the {len(used)} classes match their videos, and are used."
        unused = "The classes' names do not clearly match the videos, so they are not used."
        return [said if used.any() else unused] * bool(len(self.strengths)) + self.calibration.notes()
