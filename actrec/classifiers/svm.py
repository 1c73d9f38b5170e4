"""A linear SVM, one class against the rest, solved on the Gram matrix since videos are far fewer than dimensions."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import torch
from pydantic import PositiveFloat
from torch import Tensor

from actrec.classifiers.base import Classifier, TrainingSet
from actrec.linalg import combine, gram
from actrec.settings import checked
from actrec.stage import State


def solve_dual(kernel: np.ndarray, labels: np.ndarray, c: float) -> tuple[np.ndarray, np.ndarray]:
    """Each class's coefficients (classes, n) on the training videos, and its bias (classes,)."""
    from sklearn.svm import SVC  # noqa: PLC0415 (prediction does without scikit-learn's import time)

    machines = [SVC(C=c, kernel="precomputed").fit(kernel, labels == label) for label in range(labels.max() + 1)]
    coefficients = np.zeros((len(machines), len(labels)))
    for row, machine in zip(coefficients, machines, strict=True):
        row[machine.support_] = machine.dual_coef_[0]
    return coefficients, np.array([machine.intercept_[0] for machine in machines])


class LinearSVM(Classifier):
    """Its scores are signed margins, not probabilities."""

    version: ClassVar[int] = 1
    weight: Tensor
    bias: Tensor

    @checked
    def __init__(self, *, C: PositiveFloat = 100.0) -> None:  # noqa: N803 (the name in the paper and in scikit-learn)
        super().__init__()
        self.C = C

    def fit(self, data: TrainingSet, *, seed: int, device: torch.device) -> None:  # noqa: ARG002
        solution = solve_dual(gram(data.vectors, device).cpu().numpy(), data.labels.numpy(), self.C)
        coefficients, bias = (torch.as_tensor(array, device=device) for array in solution)
        self.restore({"weight": combine(coefficients, data.vectors), "bias": bias.float()})

    def forward(self, vectors: Tensor) -> Tensor:
        return torch.nn.functional.linear(vectors, self.weight, self.bias)

    def restore(self, state: State) -> None:
        self.register_buffer("weight", state["weight"])
        self.register_buffer("bias", state["bias"])

    def memory_needed(self, n_videos: int, n_features: int) -> int:  # noqa: ARG002
        return 20 * n_videos**2

    def cross_validate(
        self, versions: Sequence[Tensor], labels: np.ndarray, folds: Sequence[np.ndarray], device: torch.device
    ) -> np.ndarray:
        """The predictions (versions, n) for each video while its fold is held out, or -1 if it is in none.

        Each version is (n, d) vectors of the same videos. Only the first is trained on.
        """
        n = len(labels)
        kernels = gram(torch.cat(list(versions)), device)[:, :n].reshape(-1, n, n).cpu().numpy()
        predicted = np.full((len(versions), n), -1)
        for held in folds:
            rest = np.setdiff1d(np.arange(n), held)
            coefficients, bias = solve_dual(kernels[0][np.ix_(rest, rest)], labels[rest], self.C)
            predicted[:, held] = (kernels[:, held][..., rest] @ coefficients.T + bias).argmax(-1)
        return predicted
