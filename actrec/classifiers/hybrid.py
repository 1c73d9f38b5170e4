"""The hybrid classifier of de Souza et al. (ECCV 2016, section 4): a reduction, then a small network."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import numpy as np
import torch
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from actrec.classifiers.base import Classifier, TrainingSet
from actrec.classifiers.calibration import Calibration
from actrec.classifiers.network import Network, averaged, initial_state
from actrec.classifiers.span import fit_span
from actrec.core.epochs import Curves, Member, best_epoch, epoch_note, passes
from actrec.core.errors import ActrecError
from actrec.core.linalg import has_bfloat16
from actrec.core.settings import checked, describe
from actrec.core.stage import State, section
from actrec.core.task import Task
from actrec.core.threads import one_torch_thread
from actrec.encoders.pca import Projection, fit_whitening
from actrec.lightning.options import TrainerOptions
lazy from actrec.classifiers.plain import as_module, as_stack
lazy from actrec.classifiers.stack import StackModule
lazy from actrec.lightning.data import VectorDataModule, n_batches
lazy from actrec.lightning.fitting import fit
lazy from actrec.lightning.hybrid import HybridModule

BLOCK_ROWS = 512
FINE_TUNING_RATE = 0.1
FIRST_WEIGHTS_SCALE = 0.01
BYTES_PER_WEIGHT = 16  # a float32, Adam's two averages, and a copy or a gradient
CPU_STACK_BYTES = 2 * 10**9
GPU_STACK_SHARE = 0.4
MAX_STACK = 32
SHIFT_PRIOR_VIDEOS = 20
SMALL_EPOCH = 3 * 10**8  # videos times weights: below this, threads spend more time waiting than they save
CPU_STACK_UNITS = 8192  # a wider stack's activations would no longer stay in the processor's cache


class Inputs(NamedTuple):
    """The training vectors as the networks read them: while the first fold is held out, and in the refit on all."""

    choosing: Tensor
    final: Tensor


def chosen_epoch(curves: Curves) -> int:
    """The refit takes more steps an epoch, so it would miss a narrow peak, such as the first epochs often have."""
    return best_epoch(curves, reach=2)


def reduced(pca: Projection | None, vectors: Tensor) -> Tensor:
    if pca is None:
        return vectors
    return nn.functional.normalize(torch.cat([pca(block.to(pca.mean.device)) for block in vectors.split(BLOCK_ROWS)]))


class HybridClassifier(Classifier):
    """A reduction and a small network. It ends in a softmax or, in a multi-label task, in a sigmoid for each class.

    `depth` counts the reduction. With `reduction="pca"` that is a fixed whitening and L2, which keeps the share
    `variance`, in at most `max_dimensions`. With `"supervised"` it is a hidden layer like the others. That reads
    a vector's part in the `span` of the training vectors, at unit length and with dropout, or else as the paper has it.
    The paper gives no epoch count: the best up to `max_epochs` is found on held-out videos, then all are trained on.
    `n_models` networks are trained so, from different initialisations, and their probabilities are averaged.
    `seed` replaces the run's for the networks alone, so that a sweep over it shares its vectors.
    """

    version: ClassVar[int] = 6
    added_settings: ClassVar[dict[str, Any]] = {"span": False}
    network: Network

    @checked
    def __init__(
        self,
        *,
        reduction: Literal["pca", "supervised"] = "pca",
        span: bool = True,
        depth: PositiveInt = 2,
        width: PositiveInt = 4096,
        dropout: Annotated[float, Field(ge=0, lt=1)] = 0.5,
        batch_size: Annotated[int, Field(ge=2)] = 128,
        learning_rate: PositiveFloat = 1e-3,
        max_epochs: PositiveInt = 50,
        n_models: PositiveInt = 1,
        seed: NonNegativeInt | None = None,
        variance: Annotated[float, Field(gt=0, le=1)] = 0.99,
        max_dimensions: PositiveInt = 4096,
        precision: Literal["auto", "32-true", "bf16-mixed", "16-mixed", "64-true"] = "auto",
    ) -> None:
        super().__init__()
        self.reduction, self.depth, self.width, self.dropout = reduction, depth, width, dropout
        self.batch_size, self.learning_rate, self.max_epochs = batch_size, learning_rate, max_epochs
        self.n_models, self.seed, self.precision = n_models, seed, precision
        self.span, self.variance, self.max_dimensions = span, variance, max_dimensions
        self.pca: Projection | None = None
        self.history = nn.Module()

    @property
    def _in_span(self) -> bool:
        return self.reduction == "supervised" and self.span

    @property
    def projects(self) -> bool:
        """Whether a fixed projection comes before the network."""
        return self.reduction == "pca" or self.span

    @property
    def _widths(self) -> list[int]:
        return [self.width] * (self.depth - (self.reduction == "pca"))

    def _key(self, *without: str) -> tuple[object, ...]:
        idle = ["width", "dropout"] * (not self._widths) + ["span"] * (self.reduction == "pca")
        settings = describe(self, for_key=True).items()
        return {name: value for name, value in settings if name not in (*idle, *without)}, self.version

    @property
    def key(self) -> tuple[object, ...]:
        """With no hidden layer, width and dropout change nothing."""
        return self._key()

    @property
    def stack_key(self) -> tuple[object, ...]:
        """Equal for classifiers that can be fitted together."""
        return self._key("dropout", "seed", "n_models")

    @property
    def resuming_key(self) -> tuple[object, ...]:
        return self._key("max_epochs")

    @property
    def reduction_key(self) -> tuple[object, ...]:
        return self.reduction, self.variance, self.max_dimensions, self.version, *["span"] * self._in_span

    def _n_weights(self, n_inputs: int, n_classes: int) -> int:
        return sum(a * b for a, b in pairwise([n_inputs, *self._widths, n_classes]))

    def most_inputs(self, n_videos: int, n_features: int) -> int:
        return min(n_videos, self.max_dimensions, n_features) if self.projects else n_features

    def stack_size(self, n_inputs: int, n_classes: int, device: torch.device) -> int:
        """How many of these networks to train at once."""
        room: float = CPU_STACK_BYTES
        most = min(MAX_STACK, CPU_STACK_UNITS // max(self._widths, default=1))
        if device.type == "cuda":
            room, most = GPU_STACK_SHARE * torch.cuda.get_device_properties(device).total_memory, MAX_STACK
        activations = max(self.batch_size, BLOCK_ROWS) * (n_inputs + 2 * sum(self._widths))
        fitting = int(room / BYTES_PER_WEIGHT / (self._n_weights(n_inputs, n_classes) + activations))
        return max(min(fitting, most), 1)

    def reduce(self, data: TrainingSet, device: torch.device) -> tuple[Projection | None, Inputs]:
        """The reduction that is fitted on all the videos, and the networks' inputs."""
        if not self.projects:
            final = data.vectors.to(device)
            return None, Inputs(final if data.unseen is None else data.unseen.to(device), final)
        if inherited := section(data.inherited, "pca"):
            return (pca := Projection(**inherited).to(device)), Inputs(*[reduced(pca, data.vectors)] * 2)
        if self._in_span:
            span, choosing, final = fit_span(data, self.max_dimensions, device)
            return Projection.of(span), Inputs(choosing, final)

        def fit(vectors: Tensor) -> Projection:
            return Projection.of(
                fit_whitening(vectors, variance=self.variance, max_components=self.max_dimensions, device=device)
            )

        choosing = torch.empty(0)
        if data.folds:
            choosing = reduced(fit(data.vectors_without(0)[data.rest(0)]), data.vectors_without(0))
        return (pca := fit(data.vectors)), Inputs(choosing, reduced(pca, data.vectors))

    def _mixed(self, device: torch.device) -> bool:
        return has_bfloat16(device) if self.precision == "auto" else self.precision != "32-true"

    def stacks(self, trainer: TrainerOptions) -> bool:
        """Whether it takes the fast path. A Trainer of the user's gets the public module, one network at a time."""
        return not trainer.arguments and self.precision in {"auto", "32-true", "bf16-mixed"}

    def is_cached(self, trainer: TrainerOptions) -> bool:
        """Not if callbacks may be waiting to run."""
        return not trainer.arguments

    def validation(self) -> tuple[float, float] | None:
        if "val_score" not in (curves := self.curves()):
            return None
        epochs = len(curves["refit_loss"])
        return curves["val_score"][:epochs][-1], curves["val_loss"][:epochs][-1]

    def _members(self, count: int, seed: int, epochs: int) -> list[Member]:
        seeds = np.random.SeedSequence(seed if self.seed is None else self.seed).generate_state(count).tolist()
        return [Member(own, index, self.dropout, epochs) for index, own in enumerate(seeds)]

    def _train(
        self, members: Sequence[Member], inputs: Tensor, data: TrainingSet, held_out: Sequence[int]
    ) -> Iterator[tuple[Member, State, Curves]]:
        device, n_inputs, n_classes = inputs.device, inputs.shape[1], data.targets.shape[1]
        parents = section(data.inherited, "network")

        def start(generator: torch.Generator, index: int) -> State:
            state = initial_state([n_inputs, *self._widths, n_classes], generator)
            if self._in_span:  # what is left of random weights would act on new videos as noise
                state["hidden.0.dense.weight"].mul_(FIRST_WEIGHTS_SCALE)
            if parents:  # the output starts at zero: at a low rate, a small set cannot undo random weights
                state = {name: x.zero_() for name, x in state.items()}
                state |= {name: x[[index % len(x)]].to(device) for name, x in parents.items()}
            return state

        rate = self.learning_rate * (FINE_TUNING_RATE if parents else 1)
        waiting = sorted(dict.fromkeys(members), key=lambda member: -member.epochs)
        if not self.stacks(data.trainer):
            for member in waiting:
                state = start(torch.Generator(device).manual_seed(member.seed), member.place)
                yield member, *self._train_alone(member, state, rate, inputs, data, held_out)
            return
        size, options = self.stack_size(n_inputs, n_classes, device), data.trainer
        is_small = len(inputs) * self._n_weights(n_inputs, n_classes) < SMALL_EPOCH
        for stack in (waiting[first : first + size] for first in range(0, len(waiting), size)):
            mixed = self._mixed(device)
            module = StackModule(
                stack, start, data.task, rate=rate, device=device, mixed=mixed, drops_inputs=self._in_span
            )
            batches = module.data(inputs, data.targets, held_out=held_out, batch_size=self.batch_size)
            with one_torch_thread() if is_small else nullcontext():
                fit(module, batches, epochs=stack[0].epochs, validate=bool(held_out), device=device, options=options)
            trained, options = zip(stack, module.network.members(), module.curves, strict=True), options.unrecorded()
            module.release()
            yield from trained

    def as_module(self, state: State, task: Task, **settings: Any) -> HybridModule:
        """One network, given as a stack of one, in torch's own layers."""
        return as_module(state, task, dropout=self.dropout, input_dropout=self.dropout * self._in_span, **settings)

    def _train_alone(
        self, member: Member, state: State, rate: float, inputs: Tensor, data: TrainingSet, held_out: Sequence[int]
    ) -> tuple[State, Curves]:
        module = self.as_module(state, data.task, learning_rate=rate)
        repeats = passes(n_batches(len(inputs) - len(held_out), self.batch_size), data.task)
        batches = VectorDataModule(
            inputs.cpu(), data.targets, held_out=held_out, batch_size=self.batch_size, passes=repeats, seed=member.seed
        )
        options = replace(data.trainer, name=data.trainer.name + f"_network{member.place + 1}" * bool(member.place))
        fit(
            module,
            batches,
            epochs=member.epochs,
            validate=bool(held_out),
            device=inputs.device,
            options=options,
            seed=member.seed,
            precision="32-true" if self.precision == "auto" else self.precision,
        )
        return {name: x.to(inputs.device) for name, x in as_stack(module).items()}, module.curves[0]

    @staticmethod
    def fit_together(classifiers: Sequence[HybridClassifier], data: TrainingSet, inputs: Inputs, *, seed: int) -> None:
        """Fit the networks of classifiers with one `stack_key`, as each would alone. They then take reduced vectors."""
        lead = classifiers[0]
        choosers = [classifier._members(1, seed, lead.max_epochs)[0] for classifier in classifiers]
        found: dict[Member, Curves] = {}
        if data.folds:
            found = {
                member: own for member, _, own in lead._train(choosers, inputs.choosing, data, data.folds[0].tolist())
            }
        bags = [
            classifier._members(
                classifier.n_models,
                seed,
                chosen_epoch(found[chooser]) if "val_score" in found.get(chooser, {}) else lead.max_epochs,
            )
            for classifier, chooser in zip(classifiers, choosers, strict=True)
        ]
        everyone = [member for bag in bags for member in bag]
        final = {member: (state, own) for member, state, own in lead._train(everyone, inputs.final, data, [])}
        for classifier, chooser, bag in zip(classifiers, choosers, bags, strict=True):
            network = Network.stacked([final[member][0] for member in bag])
            classifier.take(network, found.get(chooser, {}), final[bag[0]][1], data.task, data.folds)
            classifier.to(inputs.final.device)

    def take(self, network: Network, choice: Curves, refit: Curves, task: Task, folds: Sequence[np.ndarray]) -> None:
        """Become this network, given the curves of its `refit` and of the `choice` of its epochs on the first fold."""
        curves, epochs = {**choice, "refit_loss": refit["train_loss"]}, len(refit["train_loss"])
        fitted = [choice[name][:epochs][-1] for name in ("val_scale", "val_shift") if name in choice]
        if fitted:  # a shift moves the bar for a label, which a few videos place less well than the training did
            fitted[1] *= len(folds[0]) / (len(folds[0]) + SHIFT_PRIOR_VIDEOS)
        calibration = Calibration(*fitted, n_videos=len(folds[0]) if fitted else 0, multi_label=task.multi_label)
        self._keep(network, {name: torch.tensor(values) for name, values in curves.items()}, calibration)

    def fault(self) -> ActrecError | None:
        """What went wrong in the fit."""
        finite = self.history.get_buffer("refit_loss").isfinite().all()
        return None if finite else ActrecError("Training diverged. Lower classifier.learning_rate.")

    def fit(self, data: TrainingSet, *, seed: int, device: torch.device) -> None:
        self.pca, inputs = self.reduce(data, device)
        self.fit_together([self], data, inputs, seed=seed)
        if fault := self.fault():
            raise fault

    def _keep(self, network: Network, history: State, calibration: Calibration) -> None:
        self.network, self.history = network.requires_grad_(False), nn.Module()
        for name, values in history.items():
            self.history.register_buffer(name, values)
        self.calibration = calibration

    def forward(self, vectors: Tensor) -> Tensor:
        logits = self.network(reduced(self.pca, vectors)[:, None])
        return averaged(logits, multi_label=self.calibration.several)

    def restore(self, state: State) -> None:
        self.pca = Projection(**section(state, "pca")) if self.projects else None
        calibration = Calibration(**section(state, "calibration"))
        self._keep(Network(section(state, "network")), section(state, "history"), calibration)

    def memory_needed(self, n_videos: int, n_features: int) -> int:
        n_inputs = self.most_inputs(n_videos, n_features)
        networks = (BYTES_PER_WEIGHT + 8 * (self.n_models - 1)) * self._n_weights(n_inputs, 1)
        return networks + (4 * n_features * (n_videos + n_inputs) + 32 * n_videos**2) * self.projects

    def curves(self) -> dict[str, list[float]]:
        return {name: values.tolist() for name, values in self.history.named_buffers()}

    def notes(self) -> list[str]:
        return [epoch_note(self.curves()), *self.calibration.notes()]
