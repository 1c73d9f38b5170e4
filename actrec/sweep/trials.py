"""Many classifiers on one set of vectors. This needs no Hydra, W&B or decoder."""

from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from functools import cache

import torch
from torch import Tensor

from actrec.cache.store import make_key
from actrec.classifiers.base import Classifier, Tested, TrainingSet
from actrec.classifiers.hybrid import HybridClassifier, Inputs, reduced
from actrec.core.errors import FAILURES, cause_of_failure

Compute = Callable[[], dict[str, Tensor]]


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
    """Trains stacks of hybrid classifiers on the training set and test vectors of `load`, called only if need be.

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

    def run(self, stack: Sequence[HybridClassifier]) -> list[Tested | str]:
        """For each classifier of one of the `stacks`, its answers, or why it failed."""
        copies = deepcopy(list(stack))
        try:
            (data, _), (inputs, test) = self._load(), self._inputs(copies[0])
            HybridClassifier.fit_together(copies, data, inputs, seed=self._seed)
            return [str(fault) if (fault := each.fault()) else each.test(test) for each in copies]
        except FAILURES as error:
            cause = cause_of_failure(error)
        del copies  # perhaps they fit in memory one by one
        return [cause] if len(stack) == 1 else [tested for classifier in stack for tested in self.run([classifier])]
