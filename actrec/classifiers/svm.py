"""SVMs, one class against the rest, solved on the Gram matrix since videos are far fewer than dimensions.

Letters: n training videos, d dimensions, c classes.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from itertools import product
from typing import Annotated, ClassVar

import numpy as np
import torch
from pydantic import Field, PositiveFloat
from torch import Tensor
from tqdm import tqdm

from actrec.classifiers.base import Classifier, TrainingSet
from actrec.linalg import combine, gram, inner
from actrec.settings import checked
from actrec.stage import State

DEFAULT_C = 100.0

Choices = PositiveFloat | Annotated[tuple[PositiveFloat, ...], Field(min_length=1)]


def solve_dual(kernel: np.ndarray, targets: np.ndarray, c: float) -> tuple[np.ndarray, np.ndarray]:
    """Each class's coefficients (c, n) on the training videos, and its bias (c,)."""
    from sklearn.svm import SVC  # noqa: PLC0415 (prediction does without scikit-learn's import time)

    machines = [SVC(C=c, kernel="precomputed").fit(kernel, column) for column in targets.T]
    coefficients = np.zeros(targets.T.shape)
    for row, machine in zip(coefficients, machines, strict=True):
        row[machine.support_] = machine.dual_coef_[0]
    return coefficients, np.array([machine.intercept_[0] for machine in machines])


def held_out_scores(kernels: np.ndarray, targets: np.ndarray, folds: Sequence[np.ndarray], c: float) -> np.ndarray:
    """Each video's scores (versions, n, c) while its fold is held out, or NaN if it is in none.

    `kernels` (versions, n, n) compares each version of the videos with the first, which alone is trained on.
    """
    scores = np.full((len(kernels), *targets.shape), np.nan)
    for held in folds:
        rest = np.setdiff1d(np.arange(len(targets)), held)
        coefficients, bias = solve_dual(kernels[0][np.ix_(rest, rest)], targets[rest], c)
        scores[:, held] = kernels[:, held][..., rest] @ coefficients.T + bias
    return scores


def _listed(choices: float | Sequence[float]) -> Sequence[float]:
    return choices if isinstance(choices, Sequence) else [choices]


class _SVM(Classifier):
    """Scores are signed margins, not probabilities.

    A setting may list several values. The best in cross-validation is then taken, and the first wins a tie.
    """

    version: ClassVar[int] = 1
    bias: Tensor
    chosen: Tensor
    validated: Tensor

    @property
    def threshold(self) -> float:
        return 0

    @property
    @abstractmethod
    def _grid(self) -> dict[str, Sequence[float]]:
        """The values to try: for C, then for the kernel's settings."""

    def _solve(self, data: TrainingSet, kernel: Callable[..., Tensor], device: torch.device) -> tuple[Tensor, State]:
        """The coefficients (c, n), and the state that all kernels share. `kernel` takes its settings."""
        targets, candidates = data.targets.numpy(), list(product(*self._grid.values()))
        best = candidates[0]
        if len(candidates) > 1 and data.folds:
            held = np.concatenate(data.folds)

            def merit(candidate: tuple[float, ...]) -> float:
                c, *settings = candidate
                [scores] = held_out_scores(kernel(*settings).cpu().numpy()[None], targets, data.folds, c)
                return data.task.score(targets[held], scores[held])

            best = max(tqdm(candidates, desc="Tuning the SVM", unit="setting"), key=merit)
        solution = solve_dual(kernel(*best[1:]).cpu().numpy(), targets, best[0])
        coefficients, bias = (torch.as_tensor(array, device=device) for array in solution)
        validated = torch.tensor(bool(data.folds))
        return coefficients, {"bias": bias.float(), "chosen": bias.new_tensor(best), "validated": validated}

    def restore(self, state: State) -> None:
        for name, tensor in state.items():
            self.register_buffer(name, tensor)

    def notes(self) -> list[str]:
        settings = zip(self._grid.items(), self.chosen.tolist(), strict=True)
        tuned = [f"{name} = {value:g}" for (name, values), value in settings if len(values) > 1]
        if not tuned:
            return []
        how = "Tuning on the training videos gave" if self.validated else "Too few videos to tune on, so"
        return [f"{how} {' and '.join(tuned)}."]


class LinearSVM(_SVM):
    weight: Tensor

    @checked
    def __init__(self, *, C: Choices = DEFAULT_C) -> None:  # noqa: N803 (the name in the paper and in scikit-learn)
        super().__init__()
        self.C = C

    @property
    def _grid(self) -> dict[str, Sequence[float]]:
        return {"C": _listed(self.C)}

    def fit(self, data: TrainingSet, *, seed: int, device: torch.device) -> None:
        products = gram(data.vectors, device)
        coefficients, state = self._solve(data, lambda: products, device)
        self.restore({"weight": combine(coefficients, data.vectors), **state})

    def forward(self, vectors: Tensor) -> Tensor:
        return torch.nn.functional.linear(vectors, self.weight, self.bias)

    def memory_needed(self, n_videos: int, n_features: int) -> int:
        return 28 * n_videos**2

    def cross_validate(
        self, versions: Sequence[Tensor], targets: np.ndarray, folds: Sequence[np.ndarray], device: torch.device
    ) -> np.ndarray:
        """`held_out_scores` for several versions (n, d) of the same videos."""
        n = len(targets)
        kernels = gram(torch.cat(list(versions)), device)[:, :n].reshape(-1, n, n).cpu().numpy()
        return held_out_scores(kernels, targets, folds, _listed(self.C)[0])


def _gaussian(products: Tensor, row_squares: Tensor, column_squares: Tensor, gamma: float) -> Tensor:
    return (2 * products - row_squares[:, None] - column_squares).mul_(gamma).exp_()


class GaussianSVM(_SVM):
    """The kernel is exp(-gamma |x - y|^2). The model holds every training vector."""

    vectors: Tensor
    coefficients: Tensor

    @checked
    def __init__(self, *, C: Choices = DEFAULT_C, gamma: Choices = (0.0625, 0.125, 0.25, 0.5, 1.0, 2.0)) -> None:  # noqa: N803
        super().__init__()
        self.C, self.gamma = C, gamma

    @property
    def _grid(self) -> dict[str, Sequence[float]]:
        return {"C": _listed(self.C), "gamma": _listed(self.gamma)}

    def fit(self, data: TrainingSet, *, seed: int, device: torch.device) -> None:
        products = gram(data.vectors, device)
        squares = products.diagonal()
        coefficients, state = self._solve(data, lambda gamma: _gaussian(products, squares, squares, gamma), device)
        self.restore({"vectors": data.vectors.to(device), "coefficients": coefficients, **state})

    def forward(self, vectors: Tensor) -> Tensor:
        new, known = (torch.linalg.vector_norm(rows, dim=1).double() ** 2 for rows in (vectors, self.vectors))
        kernel = _gaussian(inner(vectors, self.vectors).double(), new, known, float(self.chosen[1]))
        return (kernel @ self.coefficients.T).float() + self.bias

    def memory_needed(self, n_videos: int, n_features: int) -> int:
        return 44 * n_videos**2 + 4 * n_videos * n_features
