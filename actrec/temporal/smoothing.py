"""From each cell's probabilities to the likeliest run of states, by Viterbi's algorithm.

Letters: n cells, m chains, s states. Exclusive classes are one chain. Those that overlap each have one, off or on.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from actrec.core.compiling import kernel

PRIOR_CHANGES = 2  # from each state, shared evenly among all, since the annotations may lack a change by chance
LEAST_PROBABILITY = 1e-8


@kernel
def _best_paths(evidence: np.ndarray, transitions: np.ndarray) -> np.ndarray:
    """The states (n, m), from log-likelihoods (n, m, s) and the logs (m, s, s) of the chances of each change."""
    n, m, s = evidence.shape
    sources, paths = np.zeros((n, s), np.int16), np.zeros((n, m), np.int64)
    for chain in range(m):
        now, following = evidence[0, chain].copy(), np.empty(s)
        for cell in range(1, n):
            for state in range(s):
                best = -np.inf
                for source in range(s):
                    if now[source] + transitions[chain, source, state] > best:
                        best, sources[cell, state] = now[source] + transitions[chain, source, state], source
                following[state] = best + evidence[cell, chain, state]
            now, following = following, now
        state = int(np.argmax(now))
        for cell in range(n - 1, -1, -1):
            paths[cell, chain], state = state, sources[cell, state]
    return paths


def _as_chains(values: np.ndarray, multi_label: bool) -> np.ndarray:
    """(n, m, s), from probabilities or targets with a column for each state or class."""
    values = values.astype(float)
    return np.stack([1 - values, values], 2) if multi_label else values[:, None]


class Smoothing(NamedTuple):
    """`counts` (m, s, s) say how often a cell of each state was followed by one of each.

    The probabilities count with the power `weight`, after division by the states' shares to the power `balance`.
    """

    counts: np.ndarray
    weight: float = 0.5
    balance: float = 0

    @classmethod
    def counted(cls, sequences: Sequence[np.ndarray], *, multi_label: bool) -> Smoothing:
        """From the bool targets of the known cells."""
        chains = [_as_chains(each, multi_label) for each in sequences]
        return cls(np.sum([np.einsum("nma,nmb->mab", each[:-1], each[1:]) for each in chains], axis=0))

    def evidence(self, probabilities: np.ndarray, *, multi_label: bool) -> np.ndarray:
        shares = (self.counts.sum(2) + 1) / (self.counts.sum(2) + 1).sum(1, keepdims=True)
        logs = np.log(_as_chains(probabilities, multi_label).clip(LEAST_PROBABILITY))
        return self.weight * (logs - self.balance * np.log(shares))

    @property
    def transitions(self) -> np.ndarray:
        counts = self.counts + PRIOR_CHANGES / self.counts.shape[2]
        return np.log(counts / counts.sum(2, keepdims=True))

    def _next(self, totals: np.ndarray) -> np.ndarray:
        return (totals[:, :, None] + self.transitions).max(1)

    def advanced(self, totals: np.ndarray | None, probabilities: np.ndarray, *, multi_label: bool) -> np.ndarray:
        """The scores (m, s) of the best paths to each state, after these further cells. At first there are none."""
        for row in self.evidence(probabilities, multi_label=multi_label):
            totals = row if totals is None else self._next(totals - totals.max(1, keepdims=True)) + row
        assert totals is not None
        return totals

    def states(self, probabilities: np.ndarray, *, multi_label: bool, after: np.ndarray | None = None) -> np.ndarray:
        """Bool, of the shape of the `probabilities`. They come `after` any cells that gave these `advanced` scores."""
        evidence = self.evidence(probabilities, multi_label=multi_label)
        if after is not None:
            evidence[0] += self._next(after)
        paths = _best_paths(evidence, self.transitions)
        return paths == (1 if multi_label else np.arange(probabilities.shape[1]))
