"""Adam on a GPU, with the product that gives a weight's gradient fused into its step. Importing this needs Triton.

Letters: n rows, m layers, d inputs, w outputs.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

TILE = {"n_units": 64, "n_inputs": 128, "n_rows": 32, "num_warps": 4, "num_stages": 3}


@triton.jit(do_not_specialize=["n"])
def _step(
    outer: tl.tensor, outer_layer: tl.tensor, outer_row: tl.tensor,
    inner: tl.tensor, inner_layer: tl.tensor, inner_row: tl.tensor,
    weight: tl.tensor, mean: tl.tensor, square: tl.tensor, rounded: tl.tensor, steps: tl.tensor,
    n: tl.tensor, w: tl.tensor, d: tl.tensor, rate: tl.tensor, beta1: tl.tensor, beta2: tl.tensor, epsilon: tl.tensor,
    product: tl.constexpr, n_units: tl.constexpr, n_inputs: tl.constexpr, n_rows: tl.constexpr,
) -> None:  # fmt: skip
    """One tile of one layer. `outer` and `inner` are each followed by their strides."""
    layer = tl.program_id(2).to(tl.int64)
    units = tl.program_id(1) * n_units + tl.arange(0, n_units)
    inputs = tl.program_id(0) * n_inputs + tl.arange(0, n_inputs)
    gradient = tl.zeros((n_units, n_inputs), tl.float32)
    for first in range(0, n, n_rows):
        rows = (first + tl.arange(0, n_rows))[:, None]
        left = tl.load(outer + layer * outer_layer + rows * outer_row + units, (rows < n) & (units < w), 0)
        right = tl.load(inner + layer * inner_layer + rows * inner_row + inputs, (rows < n) & (inputs < d), 0)
        gradient = tl.dot(tl.trans(left), right, gradient, input_precision=product)

    place, inside = (layer * w + units[:, None]) * d + inputs, (units[:, None] < w) & (inputs < d)
    new_mean = beta1 * tl.load(mean + place, inside).to(tl.float32) + (1 - beta1) * gradient
    new_square = beta2 * tl.load(square + place, inside) + (1 - beta2) * gradient * gradient
    step = tl.load(steps)
    size, root = rate / (1 - tl.exp(step * tl.log(beta1))), tl.rsqrt(1 - tl.exp(step * tl.log(beta2)))
    new_weight = tl.load(weight + place, inside) - size * new_mean / (tl.sqrt(new_square) * root + epsilon)
    tl.store(mean + place, new_mean, inside)
    tl.store(square + place, new_square, inside)
    tl.store(weight + place, new_weight, inside)
    if rounded is not None:
        tl.store(rounded + place, new_weight, inside)


def fused_step(
    factors: tuple[Tensor, Tensor],
    weight: Tensor,
    averages: tuple[Tensor, Tensor],
    rounded: Tensor | None,
    steps: Tensor,
    constants: tuple[float, float, float, float],
) -> None:
    """Step number `steps` on the first m of `weight` (layers, w, d), whose gradient has `factors` (m, n, w), (m, n, d).

    The `averages` are of the gradient and its square, and the `constants` are the rate, the betas and epsilon.
    """
    outer, inner = (each if each.stride(2) == 1 else each.contiguous() for each in factors)
    (count, n, w), d = outer.shape, inner.shape[2]
    product = "tf32" if torch.backends.cuda.matmul.fp32_precision == "tf32" else "ieee"
    grid = triton.cdiv(d, TILE["n_inputs"]), triton.cdiv(w, TILE["n_units"]), count
    strided = [value for each in (outer, inner) for value in (each, *each.stride()[:2])]
    with torch.cuda.device_of(weight):
        _step[grid](*strided, weight, *averages, rounded, steps, n, w, d, *constants, product=product, **TILE)
