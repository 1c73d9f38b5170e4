"""HMDB-51 (Kuehne et al., 2011), and J-HMDB (Jhuang et al., 2013), which is cut from it and listed in the same way."""

from actrec.datasets.base import Clip, Split
from actrec.datasets.published import Published
from actrec.datasets.sources import source_of

_LINE = r"(?P<name>.+?)\s+(?P<side>[012])"
_EXPECTED = "a video, then 1 (train), 2 (test) or 0 (unused)"


class _ListedByClass(Published):
    n_splits = 3

    def listed(self, number: int) -> Split:
        sides: dict[str, list[Clip]] = {"0": [], "1": [], "2": []}
        lists = self.root / self.lists
        # A class with a list for any split needs one for this split, or the score would silently cover fewer classes.
        for label in sorted({path.name.rpartition("_test_split")[0] for path in lists.glob("[!.]*_test_split?.txt")}):
            for line in self.entries(lists / f"{label}_test_split{number}.txt", _LINE, _EXPECTED):
                path = self.videos / label / line["name"]
                sides[line["side"]].append(Clip(path, (label,), source_of(path, label)))
        return Split(number, sides["1"], sides["2"])


class HMDB51(_ListedByClass):
    name = "HMDB-51"
    url = "https://serre-lab.clps.brown.edu/resource/hmdb-a-large-human-motion-database/"
    tree = ("<class>/*.avi, or the same in hmdb51_org/", "testTrainMulti_7030_splits/<class>_test_split1.txt, ...")
    video_folders = ("hmdb51_org", ".")
    lists = "testTrainMulti_7030_splits/"


class JHMDB(_ListedByClass):
    name = "J-HMDB"
    url = "http://jhmdb.is.tue.mpg.de"
    tree = ("ReCompress_Videos/<class>/*.avi", "splits/<class>_test_split1.txt, ...")
    video_folders = ("ReCompress_Videos",)
    lists = "splits/"
