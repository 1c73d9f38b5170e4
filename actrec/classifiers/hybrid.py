"""The hybrid classifier of de Souza et al. (ECCV 2016, section 4): a reduction, then a small network."""

from typing import Annotated, ClassVar, Literal

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from actrec.classifiers.base import Classifier, TrainingSet
from actrec.classifiers.network import Network
from actrec.encoders.pca import PCA, fit_whitening
from actrec.settings import checked
from actrec.stage import State, section

BLOCK_ROWS = 512


class HybridClassifier(Classifier):
    """Its scores are softmax probabilities.

    `depth` counts the reduction. With `reduction="pca"` that is a fixed whitening and L2, which keeps the share
    `variance`, in at most `max_dimensions`. With `"supervised"` it is a hidden layer like the others.
    The paper gives no epoch count: the best up to `max_epochs` is found on held-out videos, then all are trained on.
    """

    version: ClassVar[int] = 1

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
        variance: Annotated[float, Field(gt=0, le=1)] = 0.99,
        max_dimensions: PositiveInt = 4096,
        precision: Literal["32-true", "bf16-mixed"] = "32-true",
    ) -> None:
        super().__init__()
        self.reduction, self.depth, self.width, self.dropout = reduction, depth, width, dropout
        self.batch_size, self.learning_rate, self.max_epochs = batch_size, learning_rate, max_epochs
        self.variance, self.max_dimensions, self.precision = variance, max_dimensions, precision
        self.pca: PCA | None = None
        self.history = nn.Module()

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

    def _train(self, data: TrainingSet, epochs: int, seed: int, device: torch.device) -> dict[str, list[float]]:
        """Fit the reduction and a new network on the rows that are not held out."""
        from actrec.cache.vector_data import VectorDataModule, other_rows  # noqa: PLC0415 (Lightning is slow to import)
        from actrec.classifiers.training import train  # noqa: PLC0415

        self.pca = None
        if self.reduction == "pca":
            fitted_on = (
                data.vectors[other_rows(len(data.labels), data.held_out)] if len(data.held_out) else data.vectors
            )
            self.pca = fit_whitening(
                fitted_on, variance=self.variance, max_components=self.max_dimensions, device=device
            )
        inputs = self._reduce(data.vectors)
        batches = VectorDataModule(inputs, data.labels, held_out=data.held_out, batch_size=self.batch_size)
        with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
            torch.manual_seed(seed)
            self.network = self._new_network(inputs.shape[1], int(data.labels.max()) + 1)
            return train(
                self.network,
                batches,
                epochs=epochs,
                learning_rate=self.learning_rate,
                device=device,
                precision=self.precision,
            )

    def fit(self, data: TrainingSet, *, seed: int, device: torch.device) -> None:
        epochs, curves = self.max_epochs, {}
        if len(data.held_out):
            curves = self._train(data, self.max_epochs, seed, device)
            merits = [
                (round(right, 3), -loss) for right, loss in zip(curves["val_accuracy"], curves["val_loss"], strict=True)
            ]
            epochs = merits.index(max(merits)) + 1
        curves["refit_loss"] = self._train(data._replace(held_out=data.held_out[:0]), epochs, seed, device)[
            "train_loss"
        ]
        self._keep_history({name: torch.tensor(values) for name, values in curves.items()})
        self.to(device).eval()

    def _keep_history(self, curves: State) -> None:
        self.history = nn.Module()
        for name, values in curves.items():
            self.history.register_buffer(name, values)

    def forward(self, vectors: Tensor) -> Tensor:
        return self.network(self._reduce(vectors)).softmax(1)

    def restore(self, state: State) -> None:
        self.pca = PCA(**section(state, "pca")) if self.reduction == "pca" else None
        weights = section(state, "network")
        first = weights.get("hidden.0.0.weight", weights["output.weight"])
        with torch.device("meta"):
            self.network = self._new_network(first.shape[1], len(weights["output.weight"]))
        self.network.load_state_dict(weights, assign=True)
        self._keep_history(section(state, "history"))
        self.eval()

    def memory_needed(self, n_videos: int, n_features: int) -> int:
        # A trained weight is four float32 values: itself, its gradient and Adam's two averages.
        later_layers = 16 * (self.depth - 1) * self.width**2
        if self.reduction == "supervised":
            return 16 * n_features * self.width + later_layers
        return 4 * n_features * (n_videos + min(n_videos, self.max_dimensions)) + 32 * n_videos**2 + later_layers

    def curves(self) -> dict[str, list[float]]:
        return {name: values.tolist() for name, values in self.history.named_buffers()}

    def notes(self) -> list[str]:
        curves = self.curves()
        epochs = len(curves["refit_loss"])
        if "val_accuracy" not in curves:
            return [f"Too few videos to hold any out, so the network trained for all {epochs} epochs."]
        best = curves["val_accuracy"][epochs - 1]
        return [f"Epoch {epochs} of {self.max_epochs} was best on validation videos ({best:.1f} %)."]
