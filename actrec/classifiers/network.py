"""The supervised layers of the hybrid architecture (de Souza et al., ECCV 2016, section 4), as a stack of networks.

A single network is a stack of one. A bag, or a sweep's networks of one shape, go through each operation together, and
none affects another. Letters: n videos, m networks, d inputs, w units, c classes.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from actrec.classifiers.dense import Dense
from actrec.core.stage import State, section, sections


def initial_state(sizes: Sequence[int], generator: torch.Generator) -> dict[str, Tensor]:
    """A stack of one, as torch's own layers start. `sizes` runs from the inputs through the units to the classes."""

    def uniform(*shape: int, n_inputs: int) -> Tensor:
        empty = torch.empty(1, *shape, device=generator.device)
        return empty.uniform_(-(n_inputs**-0.5), n_inputs**-0.5, generator=generator)

    state = {}
    for index, (n_inputs, width) in enumerate(pairwise(sizes[:-1])):
        state[f"hidden.{index}.dense.weight"] = uniform(width, n_inputs, n_inputs=n_inputs)
        for name, value in {"scale": 1.0, "shift": 0.0, "mean": 0.0, "variance": 1.0}.items():
            state[f"hidden.{index}.{name}"] = torch.full((1, width), value, device=generator.device)
    state["output.weight"] = uniform(sizes[-1], sizes[-2], n_inputs=sizes[-2])
    state["bias.weight"] = uniform(sizes[-1], 1, n_inputs=sizes[-2])
    return state


class Block(nn.Module):
    """Linear, batch norm and ReLU. Batch norm would cancel a bias."""

    mean: Tensor
    variance: Tensor

    def __init__(self, state: State) -> None:
        super().__init__()
        self.dense = Dense(state["dense.weight"])
        self.scale, self.shift = nn.Parameter(state["scale"]), nn.Parameter(state["shift"])
        self.register_buffer("mean", state["mean"])
        self.register_buffer("variance", state["variance"])

    def forward(self, x: Tensor, count: int, *, measure: bool) -> Tensor:
        """With `measure`, the statistics of this batch are used, and kept."""
        sums = self.dense(x, count).flatten(1)  # (n, m w): to batch norm, the networks are just more units
        mean, variance, scale, shift = (x[:count].view(-1) for x in (self.mean, self.variance, self.scale, self.shift))
        normed = nn.functional.batch_norm(sums, mean, variance, scale, shift, training=measure, momentum=1)
        return normed.relu_().unflatten(1, (count, -1))


class Network(nn.Module):
    """Hidden blocks, each with dropout, then a linear layer. It takes over the tensors of `state`."""

    def __init__(self, state: State) -> None:
        super().__init__()
        self.hidden = nn.ModuleList(map(Block, sections(state, "hidden")))
        # The bias is a layer on ones. Otherwise the rounding of its gradient would depend on the stack's size.
        self.output, self.bias = Dense(**section(state, "output")), Dense(**section(state, "bias"))

    @classmethod
    def stacked(cls, states: Sequence[State]) -> Network:
        return cls(
            states[0] if len(states) == 1 else {name: torch.cat([s[name] for s in states]) for name in states[0]}
        )

    def members(self) -> list[dict[str, Tensor]]:
        """Each network as a stack of one."""
        state = self.state_dict()
        return [{name: x[index : index + 1] for name, x in state.items()} for index in range(len(self.bias.weight))]

    def forward(
        self, x: Tensor, count: int | None = None, *, masks: Sequence[Tensor] = (), measure: bool = False
    ) -> Tensor:
        """Logits (n, m, c) of the first `count` networks, from inputs (n, m, d) or, if they share them, (n, 1, d).

        `masks` (n, m, w) are dropout's factors for each block.
        """
        count = count or len(self.bias.weight)
        for index, block in enumerate(self.hidden):
            x = block(x, count, measure=measure)
            x = x * masks[index] if masks else x
        return self.output(x, count) + self.bias(x.new_ones(len(x), 1, 1), count)


def averaged(logits: Tensor, *, multi_label: bool) -> Tensor:
    """The logits (n, c) that give the mean of several networks' probabilities, from their `logits` (n, m, c)."""
    if multi_label:
        return nn.functional.logsigmoid(logits).logsumexp(1) - nn.functional.logsigmoid(-logits).logsumexp(1)
    return logits.log_softmax(-1).logsumexp(1)
