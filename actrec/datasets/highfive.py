"""High-Five, or TV Human Interactions (Patron-Perez, Marszalek, Zisserman and Reid, 2010)."""

from actrec.datasets.base import Clip, Split
from actrec.datasets.published import Published

# The authors' first set of clips, from their readme. The second set is the rest.
_FIRST_SET = {
    "handShake": {2, *range(14, 17), *range(18, 22), *range(24, 29), 32, *range(40, 51)},
    "highFive": {1, *range(6, 14), *range(23, 26), *range(27, 36), 44, 45, 47, 48},
    "hug": {2, 3, 4, 11, 12, *range(15, 19), 20, 21, 27, *range(29, 37), 42, 44, 46, 49, 50},
    "kiss": {1, *range(7, 15), 16, 17, 18, 22, 23, 24, 26, 29, 31, 35, 36, *range(38, 43)},
    "negative": set(range(1, 51)),
}


class HighFive(Published):
    """Split 1 trains on the first set and tests on the second, and split 2 the other way round."""

    name = "High-Five"
    url = "https://www.robots.ox.ac.uk/~alonso/tv_human_interactions.html"
    tree = ("tv_human_interactions_videos/<class>_NNNN.avi",)
    video_folders = ("tv_human_interactions_videos",)
    lists = "tv_human_interactions_videos/*_0*"
    n_splits = 2
    metric = "mAP"
    background = "negative"

    def listed(self, number: int) -> Split:
        train: list[Clip] = []
        test: list[Clip] = []
        for label, first in _FIRST_SET.items():
            for index in range(1, 2 * len(first) + 1):
                name = f"{label}_{index:04}.avi"
                (train if (index in first) == (number == 1) else test).append(Clip(self.videos / name, (label,), name))
        return Split(number, train, test)
