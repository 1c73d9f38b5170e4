"""The supervised layers of the hybrid architecture (de Souza et al., ECCV 2016, section 4)."""

from collections.abc import Mapping

from torch import Tensor, nn


class Network(nn.Module):
    """`n_hidden` blocks of linear, batch norm, ReLU and dropout, then a linear layer that gives logits."""

    def __init__(self, *, n_features: int, n_hidden: int, width: int, dropout: float, n_classes: int) -> None:
        super().__init__()
        self.hidden = nn.Sequential()
        for _ in range(n_hidden):
            # Batch norm would cancel a bias.
            linear = nn.Linear(n_features, width, bias=False)
            self.hidden.append(nn.Sequential(linear, nn.BatchNorm1d(width), nn.ReLU(), nn.Dropout(dropout)))
            n_features = width
        self.output = nn.Linear(n_features, n_classes)

    def inherit(self, hidden: Mapping[str, Tensor]) -> None:
        """Take over hidden layers. The output starts at zero: at a low rate, a small set cannot undo random weights."""
        self.hidden.load_state_dict(hidden)
        for parameter in self.output.parameters():
            nn.init.zeros_(parameter)

    def forward(self, x: Tensor) -> Tensor:
        return self.output(self.hidden(x))


def probabilities(logits: Tensor, *, multi_label: bool) -> Tensor:
    return logits.sigmoid() if multi_label else logits.softmax(-1)


def cross_entropy(logits: Tensor, targets: Tensor, *, multi_label: bool) -> Tensor:
    """The paper's equations 1 and 2, averaged over the videos. Both arguments are (n, c)."""
    if multi_label:
        return nn.functional.binary_cross_entropy_with_logits(logits, targets.float(), reduction="sum") / len(logits)
    return nn.functional.cross_entropy(logits, targets.float())
