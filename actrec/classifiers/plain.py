"""Between a network of a stack and the public `HybridModule`. Prediction does not import this."""

from typing import Any

import torch
from torch import Tensor

from actrec.core.stage import State, sections
from actrec.core.task import Task
from actrec.lightning.hybrid import HybridModule

_NORM = {"scale": "weight", "shift": "bias", "mean": "running_mean", "variance": "running_var"}


def _names(n_hidden: int) -> dict[str, str]:
    """The module's for each of the stack's."""
    names = {"output.weight": "output.weight", "bias.weight": "output.bias"}
    for block in (f"hidden.{index}" for index in range(n_hidden)):
        names[f"{block}.dense.weight"] = f"{block}.dense.weight"
        names |= {f"{block}.{ours}": f"{block}.norm.{theirs}" for ours, theirs in _NORM.items()}
    return names


def as_module(state: State, task: Task, **settings: Any) -> HybridModule:
    """From a stack of one."""
    widths = [block["dense.weight"].shape[1] for block in sections(state, "hidden")]
    n_features = state["hidden.0.dense.weight" if widths else "output.weight"].shape[2]
    with torch.random.fork_rng([]):
        module = HybridModule(n_features, len(task.classes), widths=widths, multi_label=task.multi_label, **settings)
    module.task, own = task, module.state_dict()
    for ours, theirs in _names(len(widths)).items():
        own[theirs].copy_(state[ours].view_as(own[theirs]))
    return module


def as_stack(module: HybridModule) -> dict[str, Tensor]:
    own = module.state_dict()
    state = {ours: own[theirs].float()[None].clone() for ours, theirs in _names(len(module.hidden)).items()}
    return state | {"bias.weight": state["bias.weight"][..., None]}
