"""Starting from the first layers of an earlier run's model (de Souza et al., ECCV 2016, section 5.4)."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pydantic.dataclasses import dataclass

from actrec.classifiers.base import Classifier
from actrec.classifiers.hybrid import HybridClassifier
from actrec.core.errors import ActrecError, first_few
from actrec.core.settings import STRICT, describe, setting_names
from actrec.core.stage import State
from actrec.datasets.base import Clip
from actrec.encoders.base import Encoder
from actrec.features.base import Features
from actrec.features.deep.tunable import Tunable
from actrec.model.marks import marks
from actrec.model.recognizer import Recognizer

Reuse = Literal["encoder", "reduction", "hidden"]

_SHAPING = {"reduction": ("reduction", "variance", "max_dimensions"), "hidden": ("depth", "width")}


@dataclass(frozen=True, kw_only=True, config=STRICT)
class TransferSettings:
    model: Path
    reuse: Reuse


class Transfer:
    """What to take from the `model`. Each choice of `reuse` includes those before it.

    "encoder" is the PCAs and mixtures, and "reduction" the fixed PCA of the vectors. "hidden" is all but the output
    layer, whichever the reduction, and is fine-tuned.
    """

    def __init__(self, settings: TransferSettings, features: Features) -> None:
        self.model, self.reuse = settings.model.expanduser(), settings.reuse
        if isinstance(features, Tunable) and features.finetune:
            raise ActrecError(
                "A transferred encoder would not fit a newly tuned backbone. Use features.finetune=false."
            )
        self._base = Recognizer.load(self.model, features=features)

    @property
    def encoder(self) -> Encoder:
        return self._base.branches[0].encoder

    @property
    def trained_on(self) -> frozenset[str]:
        return self._base.trained_on

    @property
    def inherited(self) -> State:
        if self.reuse == "encoder":
            return {}
        tensors = self._base.classifier.tensors().items()
        return {
            name: tensor
            for name, tensor in tensors
            if name.startswith("pca.") or (self.reuse == "hidden" and ".hidden." in name)
        }

    def note(self) -> str:
        parts = {"encoder": "encoder", "reduction": "encoder and reduction", "hidden": "encoder and hidden layers"}
        return f"The {parts[self.reuse]} came from {self.model}."

    def check(self, encoders: Sequence[Encoder], classifier: Classifier) -> None:
        """The run's settings must describe what it takes over, so that none of them is silently ignored."""
        if len(encoders) > 1 or len(self._base.branches) > 1:
            raise ActrecError("Transfer works between models of one kind of features, not to or from a fusion.")
        if type(encoder := encoders[0]) is not type(self.encoder):
            raise ActrecError(f"{self.model} has a {type(self.encoder).__name__}. Choose that encoder here too.")
        faults = _differences("encoder", encoder, self.encoder, setting_names(type(encoder)))
        if self.reuse != "encoder":
            base = self._base.classifier
            if not (isinstance(base, HybridClassifier) and isinstance(classifier, HybridClassifier)):
                raise ActrecError(f"transfer.reuse={self.reuse} needs a hybrid classifier in this run and the earlier.")
            if self.reuse == "reduction" and base.reduction != "pca":
                raise ActrecError(f"{self.model} has a supervised reduction. Take it with transfer.reuse=hidden.")
            if self.reuse == "hidden" and (base.reduction, base.depth) == ("pca", 1):
                raise ActrecError(f"{self.model} has no hidden layer. Use transfer.reuse=reduction.")
            names: tuple[str, ...] = _SHAPING["reduction"] + _SHAPING["hidden"] * (self.reuse == "hidden")
            names += ("span",) * (base.reduction == "supervised")
            faults += _differences("classifier", classifier, base, names)
        if faults:
            raise ActrecError(f"{self.model} was made with other settings. Give these too:\n{first_few(faults, 20)}")

    def check_unseen(self, test: Sequence[Clip], *, by_name: bool) -> None:
        """In published sets a name is enough: J-HMDB's clips are cut from HMDB-51's, and keep their names."""
        if seen := [clip.name for clip in test if self.trained_on.intersection(marks(clip)[: 1 + by_name])]:
            raise ActrecError(
                f"{self.model} was fitted on {len(seen)} of this run's test videos, so the score would mean nothing. "
                f"Test on other videos, or transfer from another model:\n{first_few(seen)}"
            )


def _differences(group: str, ours: object, theirs: object, names: Sequence[str]) -> list[str]:
    given, needed = ({name: describe(getattr(stage, name)) for name in names} for stage in (ours, theirs))
    return [f"{group}.{name}={value}" for name, value in needed.items() if given[name] != value]
