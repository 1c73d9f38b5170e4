"""A convolutional network made ready for inference. Its layers are found by watching one run of it."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

_CONVOLUTIONS = (nn.Conv2d, nn.Conv3d)
_NORMS = (nn.BatchNorm2d, nn.BatchNorm3d)

Run = Callable[[nn.Module], Tensor]


class InFloat32(nn.Sequential):
    def forward(self, input: Tensor) -> Tensor:
        with torch.autocast(input.device.type, enabled=False):
            return super().forward(input.float())


class _Seen(NamedTuple):
    """By each convolution's name: the width of its input, and the batch norm that takes its output."""

    widths: dict[str, int]
    norms: dict[str, str]
    output: Tensor


def _watch(network: nn.Module, run: Run) -> _Seen:
    names, widths, norms = {layer: name for name, layer in network.named_modules()}, {}, {}
    last: dict[str, Any] = {}

    def note(layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        if isinstance(layer, _CONVOLUTIONS):
            widths[names[layer]] = inputs[0].shape[-1]
            last.update(name=names[layer], output=output)
        elif inputs[0] is last.get("output"):
            norms[last["name"]] = names[layer]

    watched = [layer for layer in names if isinstance(layer, _CONVOLUTIONS) or type(layer) in _NORMS]
    hooks = [layer.register_forward_hook(note) for layer in watched]
    output = run(network)
    for hook in hooks:
        hook.remove()
    return _Seen(widths, norms, output)


@torch.no_grad()
def for_inference(network: nn.Module, run: Run, *, precise_width: float) -> nn.Module:
    """A copy with each batch norm folded into its convolution, unless that would change what `run` gives.

    Convolutions on maps of at least `precise_width` stay in float32: the first layers cause most of bfloat16's error.
    """
    copy = deepcopy(network)
    if not any(isinstance(layer, _NORMS) for layer in copy.modules()):
        return copy
    seen = _watch(copy, run)
    for conv, norm in seen.norms.items():
        layers: list[Any] = [copy.get_submodule(name) for name in (conv, norm)]
        copy.set_submodule(conv, fuse_conv_bn_eval(*layers))
        copy.set_submodule(norm, nn.Identity())
    for conv in (name for name, width in seen.widths.items() if width >= precise_width):
        copy.set_submodule(conv, InFloat32(copy.get_submodule(conv)))
    return copy if torch.allclose(run(copy), seen.output, rtol=1e-3, atol=1e-4) else deepcopy(network)
