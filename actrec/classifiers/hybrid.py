"""The hybrid classifier of de Souza et al. (ECCV 2016, section 4): a reduction, then a small network."""

from functools import partial
from typing import Annotated, ClassVar, Literal

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from actrec.classifiers.base import Classifier, TrainingSet
from actrec.classifiers.network import Network, probabilities
from actrec.encoders.pca import PCA, fit_whitening
from actrec.epochs import best_epoch, epoch_note
from actrec.settings import checked
from actrec.stage import State, section, sections

BLOCK_ROWS = 512
FINE_TUNING_RATE = 0.1


class HybridClassifier(Classifier):
    """Its scores are probabilities: a softmax or, in a multi-label task, a sigmoid for each class.

    `depth` counts the reduction. With `reduction="pca"` that is a fixed whitening and L2, which keeps the share
    `variance`, in at most `max_dimensions`. With `"supervised"` it is a hidden layer like the others.
    The paper gives no epoch count: the best up to `max_epochs` is found on held-out videos, then all are trained on.
    `n_models` networks are trained so, from different initialisations, and their probabilities are averaged.
    """

    version: ClassVar[int] = 1
    multi_label: Tensor

    @checked
    def __init__(
        self,
        *,
        reduction: Literal["pca", "supervised"] = "pca",
        depth: PositiveInt = 2,
        width: PositiveInt = 4096,
        dropout: Annotated[float, Field(ge=0, lt=1)] = 0.5,
        batch_size: Annotated[int, Field(ge=2)] = 128,
        learning_rate: PositiveFloat = 1e-3,
        max_epochs: PositiveInt = 50,
        n_models: PositiveInt = 1,
        variance: Annotated[float, Field(gt=0, le=1)] = 0.99,
        max_dimensions: PositiveInt = 4096,
        precision: Literal["32-true", "bf16-mixed"] = "32-true",
    ) -> None:
        super().__init__()
        self.reduction, self.depth, self.width, self.dropout = reduction, depth, width, dropout
        self.batch_size, self.learning_rate, self.max_epochs = batch_size, learning_rate, max_epochs
        self.n_models, self.precision = n_models, precision
        self.variance, self.max_dimensions = variance, max_dimensions
        self.pca: PCA | None = None
        self.networks = nn.ModuleList()
        self.history = nn.Module()

    @property
    def threshold(self) -> float:
        return 0.5

    def _new_network(self, n_features: int, n_classes: int) -> Network:
        n_hidden = self.depth - (self.reduction == "pca")
        return Network(
            n_features=n_features, n_hidden=n_hidden, width=self.width, dropout=self.dropout, n_classes=n_classes
        )

    def _reduce(self, vectors: Tensor) -> Tensor:
        if self.pca is None:
            return vectors
        blocks = [self.pca(block.to(self.pca.mean.device)) for block in vectors.split(BLOCK_ROWS)]
        return nn.functional.normalize(torch.cat(blocks), dim=1)

    def _fit_reduction(self, data: TrainingSet, rows: Tensor, device: torch.device) -> None:
        self.pca = None
        if inherited := section(data.inherited, "pca"):
            self.pca = PCA(**inherited).to(device)
        elif self.reduction == "pca":
            vectors = data.vectors if len(rows) == len(data.vectors) else data.vectors[rows]
            self.pca = fit_whitening(vectors, variance=self.variance, max_components=self.max_dimensions, device=device)

    def _train(
        self, data: TrainingSet, held_out: Tensor, *, epochs: int, n_models: int, seed: int, device: torch.device
    ) -> dict[str, list[float]]:
        """Fit the reduction and new networks on the rows that are not held out. The curves are the first's."""
        from actrec.cache.vector_data import VectorDataModule, other_rows  # noqa: PLC0415 (Lightning is slow to import)
        from actrec.classifiers.training import train  # noqa: PLC0415

        self.networks = nn.ModuleList()
        self._fit_reduction(data, other_rows(len(data.targets), held_out), device)
        inputs = self._reduce(data.vectors)
        batches = VectorDataModule(inputs, data.targets, data.task, held_out=held_out, batch_size=self.batch_size)
        parents, curves = sections(data.inherited, "networks"), []
        rate = self.learning_rate * (FINE_TUNING_RATE if parents else 1)
        fit = partial(train, data=batches, epochs=epochs, rate=rate, device=device, precision=self.precision)
        with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
            torch.manual_seed(seed)
            for index in range(n_models):
                self.networks.append(network := self._new_network(inputs.shape[1], data.targets.shape[1]))
                if parents:
                    network.inherit(section(parents[index % len(parents)], "hidden"))
                curves.append(fit(network))
        return curves[0]

    def fit(self, data: TrainingSet, *, seed: int, device: torch.device) -> None:
        epochs, curves = self.max_epochs, {}
        if data.folds:
            held_out = torch.as_tensor(data.folds[0])
            curves = self._train(data, held_out, epochs=epochs, n_models=1, seed=seed, device=device)
            epochs = best_epoch(curves)
        none = torch.arange(0)
        refit = self._train(data, none, epochs=epochs, n_models=self.n_models, seed=seed, device=device)
        curves["refit_loss"] = refit["train_loss"]
        self._keep_history({name: torch.tensor(values) for name, values in curves.items()})
        self.register_buffer("multi_label", torch.tensor(data.task.multi_label))
        self.to(device).eval()

    def _keep_history(self, curves: State) -> None:
        self.history = nn.Module()
        for name, values in curves.items():
            self.history.register_buffer(name, values)

    def forward(self, vectors: Tensor) -> Tensor:
        inputs = self._reduce(vectors)
        logits = torch.stack([network(inputs) for network in self.networks])
        return probabilities(logits, multi_label=bool(self.multi_label)).mean(0)

    def restore(self, state: State) -> None:
        self.pca = PCA(**section(state, "pca")) if self.reduction == "pca" else None
        self.networks = nn.ModuleList()
        for weights in sections(state, "networks"):
            first = weights.get("hidden.0.0.weight", weights["output.weight"])
            with torch.device("meta"):
                network = self._new_network(first.shape[1], len(weights["output.weight"]))
            network.load_state_dict(weights, assign=True)
            self.networks.append(network)
        self._keep_history(section(state, "history"))
        self.register_buffer("multi_label", state["multi_label"])
        self.eval()

    def memory_needed(self, n_videos: int, n_features: int) -> int:
        # Each weight is a float32. The network in training also has gradients and Adam's two averages.
        per_weight = 4 * (self.n_models + 3)
        later_layers = per_weight * (self.depth - 1) * self.width**2
        if self.reduction == "supervised":
            return per_weight * n_features * self.width + later_layers
        return 4 * n_features * (n_videos + min(n_videos, self.max_dimensions)) + 32 * n_videos**2 + later_layers

    def curves(self) -> dict[str, list[float]]:
        return {name: values.tolist() for name, values in self.history.named_buffers()}

    def notes(self) -> list[str]:
        return [epoch_note(self.curves())]
