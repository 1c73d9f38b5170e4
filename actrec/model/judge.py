"""From vectors to probabilities and labels, for a whole video or for a window of one."""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

from actrec.cache.windows import Between, within
from actrec.classifiers.base import Classifier
from actrec.classifiers.familiarity import Familiarity
from actrec.model.answers import Judgement
from actrec.model.branch import Branch, fused

LEAST_WINDOW_BAR = 0.5  # of a clip's


class Judge(NamedTuple):
    """`clip_frames` is the usual length of the training clips."""

    branches: Sequence[Branch]
    classifier: Classifier
    familiarity: Familiarity | None
    n_classes: int
    clip_frames: float
    knows_stillness: bool

    def vector(self, vector: Tensor, lenience: float = 1) -> Judgement:
        """Any last output of the classifier, for the background, is left out."""
        scores = self.classifier.scores(vector[None])[0, : self.n_classes].tolist()
        if not self.familiarity:
            return Judgement(scores)
        similarity, bar = float(self.familiarity(vector[None])), lenience * float(self.familiarity.bar)
        return Judgement(scores, similarity / bar if bar > 0 else 1 + similarity - bar, similarity)

    def window(self, rows: Sequence[Between], frames: range) -> Judgement | None:
        """None if it has no descriptors, and the model knows nothing still.

        A short window is noisy. Its similarity falls with about the root of its share of a clip, as the bar does.
        """
        vectors = [branch.encoder([within(own, frames)]) for branch, own in zip(self.branches, rows, strict=True)]
        if (
            not (vector := fused(vectors, [branch.weight for branch in self.branches])).any()
            and not self.knows_stillness
        ):
            return None
        spare = self.branches[0].features.base.least_frames - 1
        share = max(len(frames) - spare, 1) / max(self.clip_frames - spare, 1)
        return self.vector(vector, min(max(share**0.5, LEAST_WINDOW_BAR), 1))
