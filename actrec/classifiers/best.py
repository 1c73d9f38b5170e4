"""Whichever of several classifiers does best in cross-validation."""

from copy import deepcopy
from typing import Annotated, ClassVar

import torch
from pydantic import Field
from torch import Tensor

from actrec.classifiers.base import Classifier, TrainingSet, enough_folds
from actrec.core.settings import checked
from actrec.core.stage import State, section
from actrec.lightning.options import TrainerOptions


class BestClassifier(Classifier):
    """The winner is refitted on all the videos. The first of the `candidates` wins a tie."""

    version: ClassVar[int] = 3
    validated: Tensor
    winner: Classifier

    @checked
    def __init__(self, *, candidates: Annotated[dict[str, Classifier], Field(min_length=1)]) -> None:
        super().__init__()
        self.candidates = candidates

    @property
    def key(self) -> tuple[object, ...]:
        return self.version, [candidate.key for candidate in self.candidates.values()]

    def _choose(self, scores: Tensor) -> None:
        self.register_buffer("validated", scores)
        self.winner = deepcopy(self.candidates[self._name])

    @property
    def _name(self) -> str:
        return list(self.candidates)[int(self.validated.argmax()) if len(self.validated) else 0]

    def fit(self, data: TrainingSet, *, seed: int, device: torch.device) -> None:
        tried, n_folds = self.candidates.values() if data.folds else [], len(enough_folds(data.folds))
        self._choose(torch.tensor([each.validate(data, n_folds, seed=seed, device=device) for each in tried]))
        self.winner.fit(data, seed=seed, device=device)
        self.to(device)

    def restore(self, state: State) -> None:
        self._choose(state["validated"])
        self.winner.restore(section(state, "winner"))

    def forward(self, vectors: Tensor) -> Tensor:
        return self.winner(vectors)

    def scores(self, vectors: Tensor) -> Tensor:
        return self.winner.scores(vectors)

    def memory_needed(self, n_videos: int, n_features: int) -> int:
        fitting = max(candidate.memory_needed(n_videos, n_features) for candidate in self.candidates.values())
        return fitting + 4 * n_videos * n_features

    def is_cached(self, trainer: TrainerOptions) -> bool:
        return all(candidate.is_cached(trainer) for candidate in self.candidates.values())

    def curves(self) -> dict[str, list[float]]:
        return self.winner.curves()

    def notes(self) -> list[str]:
        pairs = zip(self.candidates, self.validated.tolist(), strict=False)
        found = ", ".join(f"{name} {score:.1f} %" for name, score in pairs)
        reason = f"validation videos gave {found}" if found else "there are too few videos to compare"
        return [f"The classifier is {self._name}: {reason}.", *self.winner.notes()]
