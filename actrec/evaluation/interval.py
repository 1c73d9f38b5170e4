"""A confidence interval for a score, which knows that one person's or source's videos are not independent."""

from collections.abc import Callable, Sequence

import numpy as np

Z = 1.959964
MAX_BLOCKS = 100


def wilson(share: float, n: float) -> tuple[float, float]:
    centre, reach = share + Z**2 / (2 * n), Z * (share * (1 - share) / n + Z**2 / (4 * n**2)) ** 0.5
    return max((centre - reach) / (1 + Z**2 / n), 0), min((centre + reach) / (1 + Z**2 / n), 1)


def interval(
    score: float, n_videos: int, groups: Sequence[str], score_of: Callable[[np.ndarray], float]
) -> tuple[float, float]:
    """Wilson's 95 % interval, in percent, for as many independent videos as would vary so much, and at most all.

    The variance is a jackknife's, over the `groups` of the answers. `score_of` scores a mask of the answers.
    """
    blocks = np.unique(groups, return_inverse=True)[1] % MAX_BLOCKS
    share, n, n_blocks = score / 100, float(n_videos), blocks.max() + 1
    if n_blocks > 1 and 0 < share < 1:
        variance = (n_blocks - 1) * np.var([score_of(blocks != block) / 100 for block in range(n_blocks)])
        n = min(n, share * (1 - share) / variance) if variance else n
    low, high = wilson(share, n)
    return min(100 * float(low), score), max(100 * float(high), score)
