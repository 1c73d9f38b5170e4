"""Fine-tuning an encoder together with its hybrid classifier, from the cached descriptors."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, ClassVar

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from pydantic.dataclasses import dataclass
from torch import Tensor, nn

from actrec.cache.batches import StoredVideos
from actrec.cache.fitted import cached_tensors
from actrec.cache.store import make_key
from actrec.classifiers.base import Classifier
from actrec.classifiers.hybrid import HybridClassifier, reduced
from actrec.classifiers.network import Network
from actrec.core.epochs import Curves, best_epoch
from actrec.core.errors import ActrecError
from actrec.core.settings import STRICT
from actrec.core.stage import section
from actrec.encoders.base import Encoder
from actrec.encoders.pca import Projection
from actrec.lightning.options import TrainerOptions
from actrec.nn import LAYERS
from actrec.training.fitting import CachedBranch, Fitter
lazy from actrec.classifiers.plain import as_stack
lazy from actrec.lightning.data import DescriptorDataModule
lazy from actrec.lightning.fitting import fit

MAX_GRADIENT_NORM = 1.0


class _Front(nn.Module):
    """The encoder as a layer, then the classifier's fixed projection."""

    def __init__(self, encoder: Encoder, pca: Projection | None) -> None:
        super().__init__()
        self.layer, self.pca = LAYERS[type(encoder)].from_encoder(encoder), deepcopy(pca)  # type: ignore[arg-type]

    def forward(self, *descriptors: Tensor) -> Tensor:
        return reduced(self.pca, self.layer(*descriptors))


@dataclass(frozen=True, kw_only=True, config=STRICT)
class EndToEnd:
    """Adam trains the network at `learning_rate`, and the encoder at `encoder_learning_rate`, on a random `max_rows`
    of each video. The epoch is chosen with the first fold held out.
    """

    max_epochs: PositiveInt = 3
    learning_rate: PositiveFloat = 1e-4
    encoder_learning_rate: PositiveFloat = 1e-5
    batch_size: Annotated[int, Field(ge=2)] = 32
    max_rows: PositiveInt = 2048

    version: ClassVar[int] = 1

    def check(self, encoders: Sequence[Encoder], classifier: Classifier) -> None:
        if len(encoders) > 1 or type(encoders[0]) not in LAYERS:
            raise ActrecError("end_to_end needs one encoder, which is fisher, vlad, rvlad, llc or hfv.")
        if not isinstance(classifier, HybridClassifier) or classifier.n_models > 1:
            raise ActrecError("end_to_end needs a hybrid classifier of one network.")

    def _optimizer(self, front: nn.Module, parameters: Any) -> torch.optim.Optimizer:
        own = set(front.parameters())
        groups: list[dict[str, Any]] = [
            {"params": [each for each in parameters if each not in own]},
            {"params": front.parameters(), "lr": self.encoder_learning_rate},
        ]
        return torch.optim.Adam(groups, self.learning_rate)

    def _train(
        self,
        fitter: Fitter,
        branch: CachedBranch,
        start: Classifier,
        held_out: Sequence[int],
        epochs: int,
        trainer: TrainerOptions,
    ) -> tuple[Encoder, Network, Curves]:
        assert isinstance(start, HybridClassifier)
        front = _Front(branch.encoder, start.pca)
        module = start.as_module(
            start.network.state_dict(), fitter.task, front=front, optimizer=partial(self._optimizer, front)
        )
        data = DescriptorDataModule(
            StoredVideos(branch.store, fitter.clips),
            fitter.targets,
            held_out=held_out,
            max_rows=self.max_rows,
            batch_size=self.batch_size,
            seed=fitter.seed,
        )
        fit(
            module,
            data,
            epochs=epochs,
            validate=bool(held_out),
            device=fitter.device,
            options=trainer,
            seed=fitter.seed,
            gradient_clip_val=MAX_GRADIENT_NORM,
        )
        return front.layer.to_encoder(), Network(as_stack(module)), module.curves[0]

    def tuned(
        self, fitter: Fitter, branch: CachedBranch, unfitted: Classifier, fitted: Classifier, trainer: TrainerOptions
    ) -> tuple[list[CachedBranch], Classifier]:
        """From the `fitted` classifier, and the branch that it reads."""
        key = make_key(self, self.version, *unfitted.key, fitter.training_key([branch]))
        trainer = replace(trainer, name=f"{trainer.name}_end_to_end", key=key)

        def compute() -> dict[str, Tensor]:
            curves: Curves = {}
            if fitter.folds:
                rest = fitter.training_set([branch], trainer.unrecorded()).without(0)
                (chooser := deepcopy(unfitted)).fit(rest, seed=fitter.seed, device=fitter.device)
                [unseen] = fitter.without_first_fold([branch])
                *_, curves = self._train(fitter, unseen, chooser, fitter.folds[0].tolist(), self.max_epochs, trainer)
            epochs = best_epoch(curves) if curves else self.max_epochs
            encoder, network, refit = self._train(fitter, branch, fitted, [], epochs, trainer)
            tuned = deepcopy(fitted)
            assert isinstance(tuned, HybridClassifier)
            tuned.take(network, curves, refit, fitter.task, fitter.folds)
            if fault := tuned.fault():
                raise fault
            stages = {"encoder": encoder, "classifier": tuned}
            return {f"{part}.{name}": x for part, stage in stages.items() for name, x in stage.tensors().items()}

        cache = branch.store.cache
        tensors = (
            cached_tensors(cache, cache.path("fitted", key), compute) if unfitted.is_cached(trainer) else compute()
        )
        (encoder := deepcopy(branch.encoder)).restore(section(tensors, "encoder"))
        (classifier := deepcopy(unfitted)).restore(section(tensors, "classifier"))
        return [branch._replace(encoder=encoder.to(fitter.device))], classifier.to(fitter.device)
