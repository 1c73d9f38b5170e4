"""Whether the order of the annotated actions is worth learning.

In a procedure it tells much. Where actions come in any order, a network would learn the training recordings' by heart.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from actrec.temporal.scores import run_edges

TELLING_NATS = 0.25
PRIOR_CHANGES = 2
MOST_SPLICES = 8
CELLS_BETWEEN_SPLICES = 100  # over the usual bout's cells, this gives the splices in a training run


def order_information(orders: Sequence[Sequence[bytes]]) -> float:
    """The nats by which a state foretells the next, beyond that it is another. Each change is judged by the others."""
    changes = Counter(pair for order in orders for pair in pairwise(order))
    starts, ends = (Counter(pair[side] for pair in changes.elements()) for side in (0, 1))
    gains, n_states = [], len(starts | ends)
    for (before, after), count in changes.items():
        usual = ends[after] / (changes.total() - ends[before] + n_states - 2)
        foretold = (count - 1 + PRIOR_CHANGES * usual) / (starts[before] - 1 + PRIOR_CHANGES)
        gains += [np.log(foretold / usual)] * count
    return float(np.mean(gains)) if gains else 0


def splices_for(targets: Sequence[np.ndarray]) -> int:
    """How often to splice the runs of cells in training. `targets` are the bool states (n, s) of the known cells."""
    edges = [(each, run_edges(each)) for each in targets if len(each)]
    if order_information([[row.tobytes() for row in each[own[:-1]]] for each, own in edges]) > TELLING_NATS:
        return 0
    usual = np.median(np.concatenate([np.diff(own) for _, own in edges]))
    return int(np.clip(CELLS_BETWEEN_SPLICES // usual, 1, MOST_SPLICES))
