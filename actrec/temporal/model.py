"""The temporal model: a network over a recording's cells, and the smoothing of its answers.

Letters: n cells, f features, c classes, s states. Exclusive classes get one more state for any background.
"""

import math
from collections.abc import Sequence
from itertools import product
from statistics import fmean
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from actrec.classifiers.calibration import Calibration
from actrec.core.errors import ActrecError
from actrec.core.linalg import has_bfloat16
from actrec.core.logits import fit_calibration
from actrec.core.settings import checked
from actrec.core.stage import Stage, State, section
from actrec.core.threads import one_torch_thread
from actrec.lightning.options import TrainerOptions
from actrec.nn.temporal import TemporalNetwork
from actrec.temporal.scores import Tally, runs
from actrec.temporal.smoothing import Smoothing
lazy from actrec.lightning.fitting import fit
lazy from actrec.lightning.temporal import CellSequence, SequenceDataModule, TemporalModule

BLOCK_CELLS = 4096
WEIGHTS = (1.0, 0.5, 2.0, 0.25, 4.0, 0.125)  # the first of equals is chosen
BALANCES = (0.0, 0.5)
CLEAR_GAIN = 30  # over the number of bouts, the points by which a choice must beat an earlier one
STEPS_AN_EPOCH = 0.3  # times the root of the number of known cells
LEAST_STEPS_AN_EPOCH = 10

Share = Annotated[float, Field(ge=0, lt=1)]


# A class reads its fields' types at once, which would import Lightning. An alias is read only on demand.
type _Cells = CellSequence


class Sequences(NamedTuple):
    """What a temporal model is fitted on. It makes its choices on the `held_out` ones, with a network of the `rest`."""

    every: Sequence[_Cells]
    rest: Sequence[_Cells]
    held_out: Sequence[_Cells]
    n_classes: int
    multi_label: bool
    splices: int = 0


class TemporalModel(Stage):
    """A `TemporalNetwork`, calibrated, and then Viterbi's algorithm with the changes of class that were annotated.

    A cell lasts `cell_seconds`, or a time that suits the shortest class, and its windows are reduced to so many `axes`.
    """

    version: ClassVar[int] = 1
    network: TemporalNetwork
    calibration: Calibration
    counts: Tensor
    choice: Tensor
    n_classes: Tensor
    has_background: Tensor

    @checked
    def __init__(
        self,
        *,
        cell_seconds: PositiveFloat | None = None,
        axes: PositiveInt = 256,
        width: PositiveInt = 64,
        layers: Annotated[int, Field(ge=0, le=10)] = 6,
        dropout: Share = 0.3,
        input_dropout: Share = 0.4,
        learning_rate: PositiveFloat = 3e-3,
        epochs: PositiveInt = 20,
    ) -> None:
        super().__init__()
        self.cell_seconds, self.axes, self.width, self.layers = cell_seconds, axes, width, layers
        self.dropout, self.input_dropout, self.learning_rate, self.epochs = (
            dropout,
            input_dropout,
            learning_rate,
            epochs,
        )
        self.history = nn.Module()

    @property
    def _shape(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("width", "layers", "dropout", "input_dropout")}

    @property
    def smoothing(self) -> Smoothing:
        return Smoothing(self.counts.cpu().numpy(), *self.choice.tolist())

    def _train(
        self, data: Sequences, *, validate: bool, seed: int, device: torch.device, trainer: TrainerOptions
    ) -> dict[str, list[float]]:
        """Become a new network, and return its curves."""
        trained, held_out = (data.rest, data.held_out) if validate else (data.every, [])
        steps = max(round(STEPS_AN_EPOCH * math.sqrt(sum(int(x.known.sum()) for x in trained))), LEAST_STEPS_AN_EPOCH)
        sizes = trained[0].features.shape[1], trained[0].targets.shape[1]
        with torch.random.fork_rng([]), one_torch_thread():
            torch.manual_seed(seed)
            module = TemporalModule(
                *sizes, multi_label=data.multi_label, learning_rate=self.learning_rate, **self._shape
            )
            fit(
                module,
                SequenceDataModule(trained, held_out, steps=steps, splices=data.splices, seed=seed),
                epochs=self.epochs,
                validate=validate,
                device=device,
                options=trainer,
                seed=seed,
                title="Learning the timeline",
                precision="bf16-mixed" if has_bfloat16(device) else "32-true",
            )
        self.network = module.network.float().to(device).eval().requires_grad_(False)
        return module.curves[0]

    def _calibrate(self, data: Sequences) -> None:
        several, logits = data.multi_label, torch.cat([self._logits(each.features) for each in data.held_out])
        known, targets = (torch.cat([each[field] for each in data.held_out]) for field in (1, 2))
        scale, shift = fit_calibration(logits[known][:, None], targets[known], multi_label=several)
        self.calibration = Calibration(scale, shift, n_videos=int(known.sum()), multi_label=several)

    def _choose_smoothing(self, data: Sequences) -> tuple[float, float]:
        """Its weight and balance."""
        several, found = data.multi_label, [self.probabilities(each.features) for each in data.held_out]
        counted = _counted(data.rest, several)
        n_bouts = max(sum(len(runs(own.numpy())) for x in data.held_out for own in x.targets.T[: data.n_classes]), 1)

        def merit(smoothing: Smoothing) -> float:
            tallies = (
                Tally.of(
                    each.targets.numpy()[:, : data.n_classes],
                    smoothing.states(own, multi_label=several)[:, : data.n_classes],
                    each.known.numpy(),
                )
                for each, own in zip(data.held_out, found, strict=True)
            )
            scores = Tally.total(tallies).scores()
            return fmean([scores["accuracy"], fmean(scores.values())])

        best, most = (WEIGHTS[0], BALANCES[0]), -math.inf
        for balance, weight in product(BALANCES, WEIGHTS):
            if (own := merit(counted._replace(weight=weight, balance=balance))) > most + CLEAR_GAIN / n_bouts:
                best, most = (weight, balance), own
        return best

    def fit(self, data: Sequences, *, seed: int, device: torch.device, trainer: TrainerOptions) -> None:
        self.calibration, curves = Calibration(multi_label=data.multi_label), dict[str, list[float]]()
        choice = WEIGHTS[0], BALANCES[0]
        if (trial := _for_validation(data)) is not None:
            curves = self._train(trial, validate=True, seed=seed, device=device, trainer=trainer)
            self._calibrate(trial)
            choice = self._choose_smoothing(trial)
        refit = self._train(data, validate=False, seed=seed, device=device, trainer=trainer)
        curves["refit_loss"] = refit["train_loss"]
        if not np.isfinite(curves["refit_loss"]).all():
            raise ActrecError("Training diverged. Lower temporal.learning_rate.")
        history = {name: torch.tensor(values) for name, values in curves.items()}
        found = {"counts": _counted(data.every, data.multi_label).counts, "choice": choice, "n_classes": data.n_classes}
        found["has_background"] = any((x.known & ~x.targets[:, : data.n_classes].any(1)).any() for x in data.every)
        self._keep({name: torch.as_tensor(value) for name, value in found.items()}, history)

    def _keep(self, found: State, history: State) -> None:
        for name in ("counts", "choice", "n_classes", "has_background"):
            self.register_buffer(name, found[name])
        for name, values in history.items():
            self.history.register_buffer(name, values)

    def restore(self, state: State) -> None:
        n_states, n_features = state["network.linear.weight"].shape
        with torch.device("meta"):
            network = TemporalNetwork(n_features, n_states, **self._shape)
        network.load_state_dict(section(state, "network"), assign=True)
        self.network, self.calibration = (
            network.eval().requires_grad_(False),
            Calibration(**section(state, "calibration")),
        )
        self._keep(state, section(state, "history"))

    @torch.no_grad()
    def _logits(self, features: Tensor) -> Tensor:
        """The mean (n, s) of the two heads'."""
        reach, device, blocks = self.network.reach, self.network.linear.weight.device, []
        for start in range(0, len(features), BLOCK_CELLS):
            block = features[(first := max(start - reach, 0)) : start + BLOCK_CELLS + reach]
            blocks.append(self.network(block.to(device).float()[None])[0, start - first :][:BLOCK_CELLS].mean(1).cpu())
        return torch.cat(blocks)

    def probabilities(self, features: Tensor) -> np.ndarray:
        """(n, s), from `features` (n, f)."""
        return self.calibration(self._logits(features).to(self.calibration.scale.device)).cpu().numpy()

    def forward(self, features: Tensor) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's smoothed states (n, s) bool, and their probabilities."""
        found = self.probabilities(features)
        return self.smoothing.states(found, multi_label=self.calibration.several), found

    def curves(self) -> dict[str, list[float]]:
        return {name: values.tolist() for name, values in self.history.named_buffers()}

    def notes(self) -> list[str]:
        if not self.calibration.n_videos:
            return ["Too few bouts to hold any out, so the timeline's probabilities are not calibrated."]
        weight, balance = self.choice.tolist()
        return [f"Smoothing with a weight of {weight:g} and a balance of {balance:g} was best on validation stretches."]


def _for_validation(data: Sequences) -> Sequences | None:
    """Held-out cells count only if the rest teach their classes. None if that leaves none."""
    if not any(each.known.any() for each in data.rest):
        return None
    learnt = torch.cat([each.targets[each.known] for each in data.rest]).any(0)
    held_out = [each._replace(known=each.known & ~(each.targets & ~learnt).any(1)) for each in data.held_out]
    return data._replace(held_out=held_out) if any(each.known.any() for each in held_out) else None


def _counted(sequences: Sequence[CellSequence], multi_label: bool) -> Smoothing:
    return Smoothing.counted([each.targets[each.known].numpy() for each in sequences], multi_label=multi_label)
