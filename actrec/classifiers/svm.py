"""SVMs, one class against the rest, solved on the Gram matrix since videos are far fewer than dimensions.

Letters: n training videos, d dimensions, c classes.
"""

from abc import abstractmethod
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from typing import Annotated, ClassVar

import numpy as np
import torch
from pydantic import Field, PositiveFloat
from torch import Tensor
lazy from sklearn import config_context, svm

from actrec.classifiers.base import Classifier, TrainingSet, enough_folds
from actrec.classifiers.calibration import Calibration
from actrec.core.linalg import combine, gram, inner
from actrec.core.logits import fit_calibration
from actrec.core.progress import progress_bar
from actrec.core.settings import checked
from actrec.core.stage import State, section

DEFAULT_C = 100.0

Choices = PositiveFloat | Annotated[tuple[PositiveFloat, ...], Field(min_length=1)]


def learnt_from(squares: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The rows to train on, from the vectors' squared lengths (n,).

    Zero vectors are left out if they can be: a single still video would fix every bias in favour of its class.
    """
    used = np.flatnonzero(squares)
    return used if (targets[used].any(0) & ~targets[used].all(0)).all() else np.arange(len(targets))


def solve_dual(kernel: np.ndarray, targets: np.ndarray, c: float) -> tuple[np.ndarray, np.ndarray]:
    """Each class's coefficients (c, n) on the training videos, and its bias (c,)."""
    coefficients, used = np.zeros(targets.T.shape), learnt_from(kernel.diagonal(), targets)
    if len(used) < len(targets):
        coefficients[:, used], bias = solve_dual(kernel[np.ix_(used, used)], targets[used], c)
        return coefficients, bias

    def fit(column: np.ndarray, row: np.ndarray) -> float:
        if column.all() or not column.any():  # with several labels a video, a fold may take all that lack a class
            return 1 if column.all() else -1
        with config_context(assume_finite=True):  # the check would take longer than the fit
            machine = svm.SVC(C=c, kernel="precomputed").fit(kernel, column)
        row[machine.support_] = machine.dual_coef_[0]
        return machine.intercept_[0]

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        return coefficients, np.fromiter(pool.map(fit, targets.T, coefficients), float)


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


def listed(choices: float | Sequence[float]) -> Sequence[float]:
    return choices if isinstance(choices, Sequence) else [choices]


class _SVM(Classifier):
    """`forward` gives signed margins.

    A setting may list several values. The best in cross-validation is then taken, and the first wins a tie.
    """

    version: ClassVar[int] = 3
    bias: Tensor
    chosen: Tensor

    @property
    @abstractmethod
    def _grid(self) -> dict[str, Sequence[float]]:
        """The values to try: for C, then for the kernel's settings."""

    @abstractmethod
    def _kernel(self, products: Tensor, settings: Sequence[float]) -> Tensor: ...

    @abstractmethod
    def _kept(self, coefficients: Tensor, vectors: Tensor) -> State:
        """What `forward` needs of the coefficients (c, n) and the training vectors."""

    def _held_out(
        self, products: Tensor, data: TrainingSet, folds: Sequence[np.ndarray], candidate: Sequence[float]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The targets and margins of the videos in the `folds`."""
        targets, held, (c, *settings) = data.targets.numpy(), np.concatenate(folds), candidate
        [scores] = held_out_scores(self._kernel(products, settings).cpu().numpy()[None], targets, folds, c)
        return targets[held], scores[held]

    def _calibration(self, products: Tensor, data: TrainingSet, best: Sequence[float]) -> Calibration:
        several, folds = data.task.multi_label, enough_folds(data.folds)
        if not folds:
            return Calibration(multi_label=several)
        if data.unseen is not None:
            products, folds = gram(data.unseen, products.device), folds[:1]
        targets, margins = map(torch.as_tensor, self._held_out(products, data, folds, best))
        fitted = fit_calibration(margins[:, None], targets, multi_label=several)
        return Calibration(*fitted, n_videos=len(targets), multi_label=several)

    def fit(self, data: TrainingSet, *, seed: int, device: torch.device) -> None:
        products, candidates = gram(data.vectors, device), list(product(*self._grid.values()))
        best = candidates[0]
        if len(candidates) > 1 and data.folds:
            tried = progress_bar(candidates, title="Tuning the SVM", unit="setting")
            judged = products if data.unseen is None or len(data.folds) > 1 else gram(data.unseen, device)
            best = max(tried, key=lambda each: data.task.score(*self._held_out(judged, data, data.folds, each)))
        solution = solve_dual(self._kernel(products, best[1:]).cpu().numpy(), data.targets.numpy(), best[0])
        coefficients, bias = (torch.as_tensor(array, device=device) for array in solution)
        self._keep({"bias": bias.float(), "chosen": bias.new_tensor(best), **self._kept(coefficients, data.vectors)})
        self.calibration = self._calibration(products, data, best).to(device)

    def _keep(self, state: State) -> None:
        for name, tensor in state.items():
            self.register_buffer(name, tensor)

    def restore(self, state: State) -> None:
        self._keep({name: tensor for name, tensor in state.items() if "." not in name})
        self.calibration = Calibration(**section(state, "calibration"))

    def notes(self) -> list[str]:
        settings = zip(self._grid.items(), self.chosen.tolist(), strict=True)
        tuned = [f"{name} = {value:g}" for (name, values), value in settings if len(values) > 1]
        if not tuned:
            return self.calibration.notes()
        how = "Tuning on the training videos gave" if self.calibration.n_videos else "Too few videos to tune on, so"
        return [f"{how} {' and '.join(tuned)}.", *self.calibration.notes()]


class LinearSVM(_SVM):
    weight: Tensor

    @checked
    def __init__(self, *, C: Choices = DEFAULT_C) -> None:  # noqa: N803 (the name in the paper and in scikit-learn)
        super().__init__()
        self.C = C

    @property
    def _grid(self) -> dict[str, Sequence[float]]:
        return {"C": listed(self.C)}

    def _kernel(self, products: Tensor, settings: Sequence[float]) -> Tensor:
        return products

    def _kept(self, coefficients: Tensor, vectors: Tensor) -> State:
        return {"weight": combine(coefficients, vectors)}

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
        return held_out_scores(kernels, targets, folds, listed(self.C)[0])


def _gaussian(products: Tensor, row_squares: Tensor, column_squares: Tensor, gamma: float | Tensor) -> Tensor:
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
        return {"C": listed(self.C), "gamma": listed(self.gamma)}

    def _kernel(self, products: Tensor, settings: Sequence[float]) -> Tensor:
        return _gaussian(products, products.diagonal(), products.diagonal(), settings[0])

    def _kept(self, coefficients: Tensor, vectors: Tensor) -> State:
        return {"vectors": vectors.to(coefficients.device), "coefficients": coefficients}

    def forward(self, vectors: Tensor) -> Tensor:
        new, known = (torch.linalg.vector_norm(rows, dim=1).double() ** 2 for rows in (vectors, self.vectors))
        kernel = _gaussian(inner(vectors, self.vectors).double(), new, known, self.chosen[1])
        return (kernel @ self.coefficients.T).float() + self.bias

    def memory_needed(self, n_videos: int, n_features: int) -> int:
        return 44 * n_videos**2 + 4 * n_videos * n_features
