"""A scikit-learn-style estimator as the classifier."""

import hashlib
import pickle
from collections.abc import Collection
from copy import deepcopy
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from actrec.classifiers.base import Classifier, TrainingSet
from actrec.classifiers.calibration import Calibration
from actrec.core.logits import fit_calibration
from actrec.core.stage import State, section
from actrec.core.user_code import code_fingerprint
from actrec.lightning.options import TrainerOptions

LEAST_PROBABILITY = 1e-6


def _fitted(estimator: Any, vectors: Tensor, targets: Tensor, *, multi_label: bool, seed: int) -> list[Any]:
    """One copy or, with several labels a video, one for each class."""
    copies = []
    for labels in targets.T if multi_label else [targets.int().argmax(1)]:
        copies.append(copy := deepcopy(estimator))
        if getattr(copy, "random_state", 0) is None:
            copy.random_state = seed
        copy.fit(vectors.numpy(), labels.numpy().astype(int))
    return copies


def _logits(fitted: Any, vectors: np.ndarray, n_classes: int) -> np.ndarray:
    if hasattr(fitted, "decision_function"):
        margins = np.asarray(fitted.decision_function(vectors))
        return np.column_stack([-margins / 2, margins / 2]) if margins.ndim == 1 else margins
    if hasattr(fitted, "predict_proba"):
        return np.log(np.clip(fitted.predict_proba(vectors), LEAST_PROBABILITY, None))
    return np.eye(n_classes)[np.asarray(fitted.predict(vectors), int)]


class Estimator(Classifier):
    """Anything with `fit(X, y)`, and `decision_function`, `predict_proba` or `predict`.

    Only a pickle can hold it. So it is never cached, where others could write, and a saved one is opened only if the
    user trusts it. Until then `estimator` is the name of its class.
    """

    version: ClassVar[int] = 1
    estimator: Any
    pickled: Tensor

    def __init__(self, estimator: Any) -> None:
        super().__init__()
        vars(self)["estimator"] = estimator

    def described(self) -> dict[str, Any]:
        own = self.estimator
        return {"estimator": own if isinstance(own, str) else f"{type(own).__module__}.{type(own).__qualname__}"}

    def is_trusted(self, names: Collection[str]) -> bool:
        """Whether these `names` hold its class, or a module above it."""
        return any(f"{self.described()['estimator']}.".startswith(f"{name}.") for name in names)

    @property
    def key(self) -> tuple[object, ...]:
        settings = hashlib.sha256(pickle.dumps(self.estimator)).hexdigest()
        return self, self.version, settings, code_fingerprint(type(self.estimator))

    def is_cached(self, trainer: TrainerOptions) -> bool:
        return False

    def _margins(self, copies: list[Any], vectors: Tensor, n_classes: int) -> Tensor:
        x = vectors.cpu().numpy()
        each = (
            [np.diff(_logits(copy, x, 2)) for copy in copies] if len(copies) > 1 else [_logits(copies[0], x, n_classes)]
        )
        return torch.as_tensor(np.hstack(each), device=vectors.device)

    def fit(self, data: TrainingSet, *, seed: int, device: torch.device) -> None:
        several, n_classes = data.task.multi_label, data.targets.shape[1]
        calibration = Calibration(multi_label=several)
        if data.folds:
            rest, held = data.without(0), data.folds[0]
            copies = _fitted(self.estimator, rest.vectors, rest.targets, multi_label=several, seed=seed)
            margins = self._margins(copies, data.vectors_without(0)[held], n_classes)
            found = fit_calibration(margins[:, None], data.targets[held], multi_label=several)
            calibration = Calibration(*found, n_videos=len(held), multi_label=several)
        copies = _fitted(self.estimator, data.vectors, data.targets, multi_label=several, seed=seed)
        self._copies, self._n_classes, self.calibration = copies, n_classes, calibration
        self.register_buffer(
            "pickled", torch.frombuffer(bytearray(pickle.dumps((copies, n_classes))), dtype=torch.uint8)
        )

    def restore(self, state: State) -> None:
        self.register_buffer("pickled", state["pickled"])
        self._copies, self._n_classes = pickle.loads(state["pickled"].numpy().tobytes())
        self.calibration = Calibration(**section(state, "calibration"))

    def forward(self, vectors: Tensor) -> Tensor:
        return self._margins(self._copies, vectors, self._n_classes)

    def memory_needed(self, n_videos: int, n_features: int) -> int:
        return 8 * n_videos * n_features

    def notes(self) -> list[str]:
        return self.calibration.notes()


def as_classifier(given: Any) -> Any:
    return Estimator(given) if hasattr(given, "fit") and not isinstance(given, Classifier) else given
