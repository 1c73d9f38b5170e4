"""Training steps as CUDA graphs. Python takes longer to start a small step's kernels than a GPU to run them."""

from collections.abc import Callable, Hashable, Iterable

import torch
from torch import Tensor


class Replayer:
    """Runs a step on one tensor. On CUDA, it records the second step of each kind, and replays that from then on.

    The step must not wait for the GPU, and must draw only from these `generators`.
    """

    def __init__(self, generators: Iterable[torch.Generator]) -> None:
        self._generators = list(generators)
        self._seen: set[Hashable] = set()
        self._graphs: dict[Hashable, tuple[torch.cuda.CUDAGraph, Tensor, Tensor]] = {}

    def __call__(self, step: Callable[[Tensor], Tensor], given: Tensor, kind: Hashable) -> Tensor:
        """`kind` stands for all that decides the step's kernels, apart from the shape of what it is `given`."""
        key = kind, given.shape
        if not given.is_cuda or key not in self._seen:
            self._seen.add(key)
            return step(given)
        with torch.cuda.device_of(given):
            if key not in self._graphs:
                self._graphs[key] = self._record(step, given.clone())
            graph, inputs, outputs = self._graphs[key]
            inputs.copy_(given)
            graph.replay()
            return outputs.clone()

    def _record(self, step: Callable[[Tensor], Tensor], inputs: Tensor) -> tuple[torch.cuda.CUDAGraph, Tensor, Tensor]:
        """The graphs share their memory, since each one's outputs are copied before another runs."""
        graph, pool = torch.cuda.CUDAGraph(), next((each.pool() for each, _, _ in self._graphs.values()), None)
        for generator in self._generators:
            graph.register_generator_state(generator)
        with torch.cuda.graph(graph, pool, torch.cuda.Stream(), capture_error_mode="thread_local"):
            return graph, inputs, step(inputs)

    def clear(self) -> None:
        self._graphs.clear()
