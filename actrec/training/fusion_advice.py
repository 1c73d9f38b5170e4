"""What a summary says when trajectories alone do poorly: the cost of trying `experiment=fusion`."""

import math
from collections.abc import Iterable, Sequence
from statistics import fmean

import torch

from actrec.core.linalg import has_bfloat16
from actrec.core.progress import readable_time

POOR_SCORE = 80
DOWNLOAD = "2.3 GB"
MODEL = "0.9 GB"
# Of X-CLIP and SigLIP 2: the frames of a window, those between windows, and its seconds on one core with bfloat16.
WINDOWS = ((57, 32, 0.25), (33, 48, 0.4))
WITHOUT_BFLOAT16 = 2.5


def fusion_advice(val_scores: Sequence[float], lengths: Iterable[int], workers: int) -> list[str]:
    """From the splits' validation scores, which may be NaN, and the videos' numbers of frames."""
    known = [score for score in val_scores if not math.isnan(score)]
    if not known or fmean(known) >= POOR_SCORE:
        return []
    seconds = sum(cost * (1 + max(round((n - span) / step), 0)) for n in lengths for span, step, cost in WINDOWS)
    seconds *= (1 if has_bfloat16(torch.device("cpu")) else WITHOUT_BFLOAT16) / workers
    return [
        f"Validation videos score only {fmean(known):.0f} %. Where scenes or objects tell the classes apart, "
        f"experiment=fusion does much better. It would download {DOWNLOAD}, take about {readable_time(seconds)} more "
        f"on this CPU, and add up to {MODEL} to the model."
    ]
