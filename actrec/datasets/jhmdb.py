"""J-HMDB (Jhuang, Gall, Zuffi, Schmid and Black, 2013)."""

import re
from pathlib import Path

from actrec.datasets.base import Clip, Dataset, Split, SplitChoice, split_numbers
from actrec.datasets.published import PublishedLayout
from actrec.datasets.sources import source_of
from actrec.settings import checked

LAYOUT = PublishedLayout(
    name="J-HMDB",
    videos="ReCompress_Videos",
    lists="splits",
    tree="  ReCompress_Videos/<class>/*.avi\n  splits/<class>_test_split1.txt, ...",
    source="http://jhmdb.is.tue.mpg.de",
)
_LINE = re.compile(r"(?P<name>.+?)\s+(?P<side>[012])")


def _read_split(root: Path, number: int) -> Split:
    sides: dict[str, dict[Clip, None]] = {"0": {}, "1": {}, "2": {}}
    lists = root / LAYOUT.lists
    # A class with a list for any split needs one for this split, or the score would silently cover fewer classes.
    for label in sorted({path.name.rpartition("_test_split")[0] for path in lists.glob("[!.]*_test_split?.txt")}):
        for place, line in LAYOUT.lines(lists / f"{label}_test_split{number}.txt"):
            if not (match := _LINE.fullmatch(line)):
                raise LAYOUT.error(f"{place}: expected a video, then 1 (train), 2 (test) or 0 (unused); got {line!r}.")
            path = root / LAYOUT.videos / label / match["name"]
            sides[match["side"]][Clip(path, label, source_of(path, label))] = None
    return Split(number, list(sides["1"]), list(sides["2"]))


@checked
def read(*, root: Path, split: SplitChoice = 1) -> Dataset:
    root = root.expanduser().resolve()
    LAYOUT.check_root(root)
    return LAYOUT.dataset([_read_split(root, number) for number in split_numbers(split, 3)])
