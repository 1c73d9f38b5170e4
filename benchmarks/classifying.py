"""The classifiers beside their peers, on real Fisher vectors of 116,736 values, with all the cores."""

import warnings
from collections.abc import Iterator
from functools import cache, partial
from statistics import fmean

import numpy as np
import torch
from material import CPU, Material
from plain_lightning import Plain, plain_fit
from sklearn.svm import LinearSVC
from timing import Row, race
from torch.optim.swa_utils import update_bn

from actrec.cache.windows import within
from actrec.classifiers.base import Classifier, TrainingSet
from actrec.classifiers.hybrid import HybridClassifier
from actrec.classifiers.svm import DEFAULT_C, LinearSVM

PARTS = 5
EPOCHS = 4


@cache
def _sets(material: Material) -> list[TrainingSet]:
    """Each fifth of a clip gives a vector. A third of the clips are tested on."""
    store, sets = material.store, []
    for tested in (False, True):
        rows = [row for row in range(len(material.clips)) if (row % 3 == 0) == tested]
        sizes = {clip: store.reader.length(clip.whole) // PARTS for clip in (material.clips[row] for row in rows)}
        parts = [(clip, range(n * size, (n + 1) * size)) for clip, size in sizes.items() for n in range(PARTS)]
        vectors = torch.stack([material.fisher([within(partial(store.between, clip), own)]) for clip, own in parts])
        sets.append(TrainingSet(vectors, torch.as_tensor(material.targets[rows].repeat(PARTS, 0)), material.task))
    return sets


def _fitted(classifier: Classifier, data: TrainingSet) -> Classifier:
    classifier.fit(data, seed=0, device=CPU)
    return classifier


def _accuracies(test: TrainingSet, ours: list[Classifier], theirs: list[np.ndarray], margin: float) -> tuple[str, bool]:
    """The means of our classifiers', and of those of the peer's scores."""
    sides = [each.scores(test.vectors).numpy() for each in ours], theirs
    found, expected = (fmean(test.task.score(test.targets.numpy(), scores) for scores in side) for side in sides)
    return f"accuracy {found:.1f} against {expected:.1f}", found > expected - margin


def svm(material: Material) -> Iterator[Row]:
    """Ours also cross-validates, for its probabilities. The peer has LIBLINEAR's own tolerance, for speed."""
    train, test = _sets(material)
    for step in (PARTS, 2):
        vectors, targets = train.vectors[::step].contiguous(), train.targets[::step]
        folds = [np.flatnonzero(np.arange(len(vectors)) * step // PARTS % 5 == fold) for fold in range(5)]
        with warnings.catch_warnings(action="ignore"):
            ours, theirs = race(
                partial(_fitted, LinearSVM(), TrainingSet(vectors, targets, train.task, folds)),
                partial(LinearSVC(C=DEFAULT_C, tol=0.1).fit, vectors.numpy(), targets.numpy().argmax(1)),
                rounds=1,
            )
        agreement = _accuracies(test, [ours.output], [theirs.output.decision_function(test.vectors)], 2)
        yield Row(f"SVM, {len(vectors)} vectors", "LinearSVC", ours.seconds, theirs.seconds, 5, *agreement)


def reduction(material: Material) -> Iterator[Row]:
    """A whole fit of a few epochs, divided by their number.

    After so few steps, seeds differ by over ten points. So each round has its own, and their accuracies are averaged.
    """
    train, test = _sets(material)
    settings = partial(HybridClassifier, reduction="supervised", span=False, width=512, max_epochs=EPOCHS)
    networks, plain = list[Classifier](), list[Plain]()

    def fit_plainly() -> None:
        torch.manual_seed(len(plain))
        plain.append(plain_fit(settings(), train, EPOCHS, CPU))

    def plain_scores(module: Plain) -> np.ndarray:
        update_bn([train.vectors], module.layers)  # its running averages lag after so few steps
        with torch.no_grad():
            return module.eval().layers(test.vectors).numpy()

    ours, theirs = race(lambda: networks.append(_fitted(settings(seed=len(networks)), train)), fit_plainly)
    agreement = _accuracies(test, networks, list(map(plain_scores, plain)), 5)
    work = f"Supervised epoch, {len(train.vectors)} vectors"
    yield Row(work, "plain Lightning", ours.seconds / EPOCHS, theirs.seconds / EPOCHS, 2, *agreement)
