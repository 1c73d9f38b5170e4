"""Whichever of several classifiers does best in cross-validation."""

from copy import deepcopy
from typing import Annotated, ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from actrec.classifiers.base import Classifier, TrainingSet
from actrec.settings import checked
from actrec.stage import State, section


def _without(data: TrainingSet, index: int) -> TrainingSet:
    """All but one of the folds. The others remain for a classifier's own choices."""
    rest = np.setdiff1d(np.arange(len(data.targets)), data.folds[index])
    folds = [np.searchsorted(rest, fold) for other, fold in enumerate(data.folds) if other != index]
    targets = data.targets[rest]
    usable = [fold for fold in folds if (targets.sum(0) > targets[fold].sum(0)).all()]
    return data._replace(vectors=data.vectors[rest], targets=targets, folds=usable)


class BestClassifier(Classifier):
    """The winner is refitted on all the videos. The first of the `candidates` wins a tie."""

    version: ClassVar[int] = 1
    scores: Tensor
    winner: Classifier

    @checked
    def __init__(self, *, candidates: Annotated[dict[str, Classifier], Field(min_length=1)]) -> None:
        super().__init__()
        self.candidates = candidates

    @property
    def key(self) -> tuple[object, ...]:
        return self.version, [candidate.key for candidate in self.candidates.values()]

    @property
    def threshold(self) -> float:
        return self.winner.threshold

    @staticmethod
    def _validate(candidate: Classifier, data: TrainingSet, seed: int, device: torch.device) -> float:
        from actrec.datasets.folds import enough_folds  # noqa: PLC0415 (prediction does without scikit-learn)

        folds, scores = enough_folds(data.folds), []
        for index, fold in enumerate(folds):
            (trial := deepcopy(candidate)).fit(_without(data, index), seed=seed, device=device)
            with torch.no_grad():
                scores.append(trial(data.vectors[fold].to(device)).cpu())
        return data.task.score(data.targets[np.concatenate(folds)].numpy(), torch.cat(scores).numpy())

    def _choose(self, scores: Tensor) -> None:
        self.register_buffer("scores", scores)
        self.winner = deepcopy(self.candidates[self._name])

    @property
    def _name(self) -> str:
        return list(self.candidates)[int(self.scores.argmax()) if len(self.scores) else 0]

    def fit(self, data: TrainingSet, *, seed: int, device: torch.device) -> None:
        tried = self.candidates.values() if data.folds else []
        self._choose(torch.tensor([self._validate(candidate, data, seed, device) for candidate in tried]))
        self.winner.fit(data, seed=seed, device=device)

    def restore(self, state: State) -> None:
        self._choose(state["scores"])
        self.winner.restore(section(state, "winner"))

    def forward(self, vectors: Tensor) -> Tensor:
        return self.winner(vectors)

    def memory_needed(self, n_videos: int, n_features: int) -> int:
        fitting = max(candidate.memory_needed(n_videos, n_features) for candidate in self.candidates.values())
        return fitting + 4 * n_videos * n_features

    def curves(self) -> dict[str, list[float]]:
        return self.winner.curves()

    def notes(self) -> list[str]:
        pairs = zip(self.candidates, self.scores.tolist(), strict=False)
        found = ", ".join(f"{name} {score:.1f} %" for name, score in pairs)
        reason = f"validation videos gave {found}" if found else "there are too few videos to compare"
        return [f"The classifier is {self._name}: {reason}.", *self.winner.notes()]
