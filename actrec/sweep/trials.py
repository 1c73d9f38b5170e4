"""Many classifiers on one set of vectors. This needs no Hydra, W&B or decoder."""

import json
import math
from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from functools import cache
from typing import NamedTuple, cast

import torch
from torch import Tensor

from actrec.cache.store import make_key
from actrec.classifiers.base import Classifier, Tested, TrainingSet
from actrec.classifiers.hybrid import HybridClassifier, Inputs, chosen_epoch, reduced
from actrec.core.errors import FAILURES, cause_of_failure
from actrec.core.stage import State

Compute = Callable[[], dict[str, Tensor]]


class Trial(NamedTuple):
    """The score and loss with the first fold held out, or NaN, and the answers of the refit on all."""

    val_score: float
    val_loss: float
    tested: Tested

    def tensors(self) -> dict[str, Tensor]:
        text = json.dumps([self.val_score, self.val_loss, *self.tested[1:]]).encode()
        return {"scores": self.tested.scores, "rest": torch.frombuffer(bytearray(text), dtype=torch.uint8)}

    @classmethod
    def restored(cls, state: State) -> "Trial":
        val_score, val_loss, *rest = json.loads(state["rest"].numpy().tobytes())
        return cls(val_score, val_loss, Tested(state["scores"].clone(), *rest))


def stacks(classifiers: Iterable[Classifier], size: Callable[[HybridClassifier], int]) -> list[list[Classifier]]:
    """The different ones among the `classifiers`, in groups that train together."""
    groups: dict[str, list[Classifier]] = {}
    for key, classifier in {make_key(each.key): each for each in classifiers}.items():
        shared = make_key(classifier.stack_key) if isinstance(classifier, HybridClassifier) else key
        groups.setdefault(shared, []).append(classifier)
    found = []
    for group in groups.values():
        step = size(group[0]) if isinstance(group[0], HybridClassifier) else 1
        found += [group[first : first + step] for first in range(0, len(group), step)]
    return found


class TrialRunner:
    """Tries classifiers on the training set and test vectors that `load` gives, which it calls only if it must.

    `remember` may cache, under a key, the tensors that a function computes.
    """

    def __init__(
        self,
        load: Callable[[], tuple[TrainingSet, Tensor]],
        *,
        seed: int,
        device: torch.device,
        remember: Callable[[str, Compute], dict[str, Tensor]] = lambda _, compute: compute(),
    ) -> None:
        self._load, self._seed, self._device, self._remember = cache(load), seed, device, remember
        self._reduced: dict[str, tuple[Inputs, Tensor]] = {}

    def _inputs(self, lead: HybridClassifier) -> tuple[Inputs, Tensor]:
        """They are reduced once, and stay on the device."""
        data, test = self._load()

        def compute() -> dict[str, Tensor]:
            pca, inputs = lead.reduce(data, self._device)
            return {name: x.cpu().clone() for name, x in (inputs._asdict() | {"test": reduced(pca, test)}).items()}

        if (key := make_key(lead.reduction_key)) not in self._reduced:
            if lead.projects:
                found = {name: x.to(self._device, copy=True) for name, x in self._remember(key, compute).items()}
                self._reduced[key] = Inputs(found["choosing"], found["final"]), found["test"]
            else:
                self._reduced[key] = lead.reduce(data, self._device)[1], test
        return self._reduced[key]

    def _together(self, stack: Sequence[HybridClassifier]) -> list[Trial | Exception]:
        (data, _), (inputs, test) = self._load(), self._inputs(stack[0])
        HybridClassifier.fit_together(stack, data, inputs, seed=self._seed)
        trials: list[Trial | Exception] = []
        for classifier in stack:
            curves = classifier.curves()
            best = [
                curves[name][chosen_epoch(curves) - 1] if data.folds else math.nan for name in ("val_score", "val_loss")
            ]
            trials.append(classifier.fault() or Trial(best[0], best[1], classifier.test(test)))
        return trials

    def _alone(self, classifier: Classifier) -> Trial:
        data, test = self._load()
        score = classifier.validate(data, 1, seed=self._seed, device=self._device) if data.folds else math.nan
        classifier.fit(data, seed=self._seed, device=self._device)
        return Trial(score, math.nan, classifier.test(test))

    def run(self, stack: Sequence[Classifier]) -> list[Trial | str]:
        """For each classifier of one of the `stacks`, its trial, or why it failed."""
        copies = deepcopy(list(stack))
        try:
            hybrid = isinstance(copies[0], HybridClassifier)
            found = self._together(cast(list[HybridClassifier], copies)) if hybrid else [self._alone(copies[0])]
        except FAILURES as error:
            cause = cause_of_failure(error)
            if len(stack) == 1:
                return [cause]
        else:
            return [each if isinstance(each, Trial) else str(each) for each in found]
        del copies  # perhaps they fit in memory one by one
        return [trial for classifier in stack for trial in self.run([classifier])]
