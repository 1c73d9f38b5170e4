"""A stack of linear layers, and an Adam that never holds their whole gradient.

With batches far smaller than a layer, a step's time goes to moving the layer through memory. So a weight's gradient
stays as its two thin factors, and Adam multiplies them out a cache-sized block at a time.
Letters: n rows, m layers, d inputs, w outputs.
"""

import logging
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from actrec.core.linalg import has_bfloat16, stacked_inner
lazy from actrec.classifiers.adam_kernel import fused_step

log = logging.getLogger(__name__)

BLOCK_VALUES = 2**20
MIN_BLOCK_ROWS = 64
BETAS, EPSILON = (0.9, 0.999), 1e-8


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, layer: Dense, count: int) -> Tensor:
        ctx.layer, ctx.weight = layer, (weight.detach() if layer.rounded is None else layer.rounded)[:count]
        x = x.detach().to(ctx.weight.dtype).transpose(0, 1)
        ctx.x = (x.contiguous() if x.is_cpu else x).expand(count, -1, -1)  # (m, n, d)
        return stacked_inner(ctx.x, ctx.weight).transpose(0, 1)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, None, None, None]:
        gradient = gradient.to(ctx.x.dtype).transpose(0, 1)  # (m, n, w)
        ctx.layer.factors = gradient, ctx.x
        by_x = stacked_inner(gradient, ctx.weight.mT).transpose(0, 1) if ctx.needs_input_grad[0] else None
        return by_x, None, None, None


class Dense(nn.Module):
    """The linear layers of a stack.

    `weight` is (m, w, d). Going backward sets `factors` in place of its `grad`, so only `StackAdam` trains it.

    In mixed precision, the products use `rounded`: a bfloat16 copy of the weight, which Adam keeps up to date.
    """

    factors: tuple[Tensor, Tensor]
    rounded: Tensor | None = None

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.weight, self._block = nn.Parameter(weight), torch.empty(0)

    def forward(self, x: Tensor, count: int) -> Tensor:
        """From (n, m or 1, d) to (n, m, w), by the first `count` layers."""
        return _Product.apply(x, self.weight, self, count)

    def gradient(self) -> Iterator[tuple[tuple[slice, slice], Tensor]]:
        """Blocks of the last step's gradient, each with its place in `weight`. A GPU takes it in one.

        A block is valid until the next is taken: new memory for each would cost more than Adam's step.
        """
        outer, inner = self.factors
        del self.factors
        count, _, width = outer.shape
        layers, rows = count, width
        if outer.device.type == "cpu":
            layers, rows = 1, max(BLOCK_VALUES // inner.shape[2], MIN_BLOCK_ROWS)
        for layer in range(0, count, layers):
            some = slice(layer, layer + layers)
            for row in range(0, width, rows):
                units = slice(row, row + rows)
                block = stacked_inner(outer[some, :, units].mT, inner[some].mT)
                if block.is_cpu and block.dtype != torch.float32:
                    block = self._block.resize_(block.shape).copy_(block)
                yield (some, units), block.float().contiguous()


@cache
def _fused_step(device: torch.device) -> Callable[..., None] | None:
    """Triton needs a recent GPU and a C compiler, and is not on every platform. So it is tried before it is trusted."""
    if not (device.type == "cuda" and has_bfloat16(device)):
        return None
    try:
        outer, inner, weight, mean, square = (torch.ones(1, 1, 1, device=device) for _ in range(5))
        fused_step((outer, inner), weight, (mean, square), None, weight.new_ones(()), (0.1, *BETAS, EPSILON))
    except Exception as error:  # noqa: BLE001 (from Triton, its compilers or the driver)
        log.info("Training without Triton, which is slower (%s).", error)
        return None
    return fused_step


class StackAdam(torch.optim.Optimizer):
    """torch's fused Adam, at its defaults, on the first `count` networks of a stack. The others stay as they are.

    On a GPU, the weights of `Dense` layers take a kernel of ours. In mixed precision it keeps their mean in bfloat16.
    """

    def __init__(self, stack: nn.Module, *, rate: float) -> None:
        super().__init__(stack.parameters(), {"lr": rate})
        self._layers = [layer for layer in stack.modules() if isinstance(layer, Dense)]
        for weight in stack.parameters():
            self.state[weight] = {"mean": torch.zeros_like(weight), "square": torch.zeros_like(weight)}
        self.count, self._steps, self._fused = len(weight), weight.new_zeros(()), _fused_step(weight.device)
        for layer in self._layers:
            if self._fused and layer.rounded is not None:
                self.state[layer.weight]["mean"] = torch.zeros_like(layer.rounded)

    def _update(self, weights: list[Tensor], place: Any, gradients: list[Tensor]) -> None:
        adam(
            [weight[place] for weight in weights],
            gradients,
            [self.state[weight]["mean"][place] for weight in weights],
            [self.state[weight]["square"][place] for weight in weights],
            [],
            list((self._steps - 1).repeat(len(weights))),  # it counts this step itself
            fused=True,
            lr=self.defaults["lr"],
            beta1=BETAS[0],
            beta2=BETAS[1],
            weight_decay=0.0,
            eps=EPSILON,
            amsgrad=False,
            maximize=False,
        )

    def _update_layer(self, layer: Dense) -> None:
        if self._fused:
            state, constants = self.state[layer.weight], (self.defaults["lr"], *BETAS, EPSILON)
            self._fused(
                layer.factors, layer.weight, (state["mean"], state["square"]), layer.rounded, self._steps, constants
            )
            del layer.factors
            return
        for place, block in layer.gradient():
            self._update([layer.weight], place, [block])
            if layer.rounded is not None:
                layer.rounded[place] = layer.weight[place]

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        with torch.no_grad():
            self._steps += 1
            for layer in self._layers:
                self._update_layer(layer)
            others = [weight for weight in self.state if weight.grad is not None]
            # A CPU rounds the odd values at a tensor's end differently, so there each network gets calls of its own.
            for some in range(self.count) if self._steps.is_cpu else [slice(self.count)]:
                if others:
                    self._update(others, some, [weight.grad[some] for weight in others if weight.grad is not None])
        return loss
