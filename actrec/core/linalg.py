"""The matrix products that take most of the time in fitting and encoding."""

from functools import cache

import torch
from torch import Tensor

BLOCK_COLUMNS = 4096
BAND_ROWS = 1024


def has_bfloat16(device: torch.device) -> bool:
    """Whether the device has bfloat16 in hardware. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    supported = getattr(torch.cpu, "_is_avx512_bf16_supported", None)  # private, so a later torch may lack it
    return bool(supported and supported())


@cache
def _has_onednn_product() -> bool:
    """The operator is private, so it is tried before it is trusted."""
    a, b = torch.arange(6.0).view(2, 3), torch.arange(12.0).view(4, 3)
    try:
        with torch.autocast("cpu", enabled=False):
            return torch.equal(_onednn_product(a, b), a @ b.T)
    except AttributeError, RuntimeError, TypeError:
        return False


def _onednn_product(a: Tensor, b: Tensor) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(a, b, None, "none", [], "")


def rows_at_once(device: torch.device) -> int:
    """The size of a block of descriptors: few enough for a CPU's cache, or enough to fill a GPU.

    Rows of 2,048 values would all compete for the same sets of the cache.
    """
    return 2112 if device.type == "cpu" else 2**19


def is_plain(*tensors: Tensor) -> bool:
    """Whether our CPU kernels may take them: in float32 or less, and with no gradient to follow."""
    return all(each.is_cpu and not each.requires_grad and each.dtype != torch.float64 for each in tensors)


def inner(a: Tensor, b: Tensor) -> Tensor:
    """`a @ b.T`. For plain tensors it uses oneDNN, twice as fast on AMD as the default MKL."""
    if is_plain(a, b) and a.numel() and b.numel() and _has_onednn_product():
        return _onednn_product(a, b)
    return a @ b.T


def stacked_inner(a: Tensor, b: Tensor) -> Tensor:
    """`inner` for each pair of a stack: (m, n, d) and (m, k, d) give (m, n, k).

    Each of `b` must be contiguous, or the transpose of that: oneDNN takes any other through a far slower route.
    """
    if not a.is_cpu:  # laid out as (n, m, k), as the layers after it want
        return torch.bmm(a, b.mT, out=a.new_empty(a.shape[1], len(a), b.shape[1]).transpose(0, 1))
    if not (a.dtype == torch.float32 or has_bfloat16(a.device)):
        return torch.bmm(a, b.mT)
    products = [inner(left.contiguous(), right) for left, right in zip(a, b, strict=True)]
    return torch.stack(products, dim=1).transpose(0, 1) if len(products) > 1 else products[0][None]


def gram(vectors: Tensor, device: torch.device, dtype: torch.dtype = torch.float64) -> Tensor:
    """The (n, n) inner products of `vectors` (n, d), which go to `device` a block of columns at a time.

    Only the bands' parts up to the diagonal are computed. The rest are their mirror image.
    """
    total = torch.zeros(len(vectors), len(vectors), dtype=dtype, device=device)
    bands = [slice(start, start + BAND_ROWS) for start in range(0, len(vectors), BAND_ROWS)]
    for columns in vectors.split(BLOCK_COLUMNS, dim=1):
        block = columns.to(device).contiguous()
        for band in bands:
            total[: band.stop, band] += inner(block[: band.stop], block[band])
    for band in bands:
        total[band, : band.start] = total[: band.start, band].T
    return total


def centred_kernel(products: Tensor) -> Tensor:
    """The inner `products` (n, n) of some vectors, as they would be with the vectors' mean at zero."""
    means = products.mean(0)
    return (products - means).sub_(means[:, None] - means.mean())


def combine(weights: Tensor, vectors: Tensor) -> Tensor:
    """`weights` (m, n) times `vectors` (n, d), in float32 on the device of `weights`."""
    weights = weights.float()
    out = weights.new_empty(len(weights), vectors.shape[1])
    for target, columns in zip(out.split(BLOCK_COLUMNS, dim=1), vectors.split(BLOCK_COLUMNS, dim=1), strict=True):
        target.copy_(inner(weights, columns.to(weights.device).contiguous().T))
    return out
