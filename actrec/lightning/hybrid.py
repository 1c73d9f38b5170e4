"""The hybrid classifier of de Souza et al. (ECCV 2016), in torch's own layers."""

from collections import OrderedDict
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from actrec.lightning.base import ClassifierModule, Optimizer, task_of

MAX_SETTLING_ROWS = 2048


class HybridModule(ClassifierModule):
    """Hidden layers of these `widths`, each linear with batch norm, ReLU and dropout, then a linear one.

    `front` turns a batch's inputs into vectors of `n_features`, and is trained with the rest: a layer of `actrec.nn`,
    say, or your own network before one. `optimizer` takes the parameters, as `torch.optim.SGD` does, and gives what
    `configure_optimizers` may. By default it is Adam at the `learning_rate`.
    """

    def __init__(
        self,
        n_features: int,
        n_classes: int,
        *,
        widths: Sequence[int] = (512, 512),
        dropout: float = 0.5,
        input_dropout: float = 0,
        multi_label: bool = False,
        learning_rate: float = 1e-3,
        front: nn.Module | None = None,
        optimizer: Optimizer | None = None,
    ) -> None:
        super().__init__(task_of(n_classes, multi_label))
        self.save_hyperparameters(ignore=["front", "optimizer"])
        self.front, self._optimizer, sizes = front or nn.Identity(), optimizer, [n_features, *widths]

        def block(n_inputs: int, width: int) -> nn.Module:
            dense, norm = nn.Linear(n_inputs, width, bias=False), nn.BatchNorm1d(width, momentum=1)
            return nn.Sequential(OrderedDict(dense=dense, norm=norm, relu=nn.ReLU(), dropout=nn.Dropout(dropout)))

        self.input_dropout = nn.Dropout(input_dropout)
        self.hidden = nn.Sequential(*(block(*pair) for pair in pairwise(sizes)))
        self.output = nn.Linear(sizes[-1], n_classes)
        self._seen: list[Tensor] = []

    def forward(self, *inputs: Tensor) -> Tensor:
        """Logits (n, c)."""
        vectors = self.front(*inputs)
        if self.training and self._trainer and sum(map(len, self._seen)) < MAX_SETTLING_ROWS:
            self._seen.append(vectors.detach())
        return self.output(self.hidden(self.input_dropout(vectors)))

    def all_logits(self, *inputs: Tensor) -> Tensor:
        return self(*inputs)[:, None, None]

    def configure_optimizers(self) -> Any:
        if self._optimizer:
            return self._optimizer(self.parameters())
        return torch.optim.Adam(self.parameters(), self.hparams["learning_rate"])

    @torch.no_grad()
    def _settle_batch_norm(self) -> None:
        """Measure its statistics on the epoch's vectors, as prediction will meet them: without dropout.

        A small set gives so few steps that running averages would lag far behind the weights.
        """
        if self._seen:
            vectors, was_training = torch.cat(self._seen), self.hidden.training
            for layer in self.hidden.modules():
                layer.training = isinstance(layer, nn.BatchNorm1d)
            self.hidden(vectors)
            self.hidden.train(was_training)
            self._seen.clear()

    def on_validation_epoch_start(self) -> None:
        self._settle_batch_norm()

    def on_train_epoch_end(self) -> None:
        self._settle_batch_norm()
        super().on_train_epoch_end()
