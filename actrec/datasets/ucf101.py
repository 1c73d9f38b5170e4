"""UCF-101 (Soomro, Zamir and Shah, 2012), or any part of it whose lists are cut down to match."""

import re
from pathlib import Path

from actrec.datasets.base import Clip, Dataset, Split, SplitChoice, split_numbers
from actrec.datasets.published import PublishedLayout
from actrec.datasets.sources import source_of
from actrec.settings import checked

LAYOUT = PublishedLayout(
    name="UCF-101",
    videos="UCF-101",
    lists="ucfTrainTestlist",
    tree="  UCF-101/<Class>/v_<Class>_gNN_cNN.avi\n  ucfTrainTestlist/trainlist01.txt, testlist01.txt, ...",
    source="https://www.crcv.ucf.edu/data/UCF101.php",
)
_LINE = re.compile(r"(?P<label>[^/\\]+)[/\\](?P<name>[^/\\]+\.\w+)(\s+\d+)?")


def _read_list(root: Path, name: str) -> list[Clip]:
    """The class is the folder's name, since the test lists carry no labels."""
    clips = []
    for place, line in LAYOUT.lines(root / LAYOUT.lists / name):
        if not (match := _LINE.fullmatch(line)):
            raise LAYOUT.error(f"{place}: expected '<Class>/<video>' and perhaps a class number, got {line!r}.")
        path = root / LAYOUT.videos / match["label"] / match["name"]
        clips.append(Clip(path, match["label"], source_of(path, match["label"])))
    return list(dict.fromkeys(clips))


@checked
def read(*, root: Path, split: SplitChoice = 1) -> Dataset:
    root = root.expanduser().resolve()
    LAYOUT.check_root(root)
    splits = [
        Split(number, _read_list(root, f"trainlist{number:02}.txt"), _read_list(root, f"testlist{number:02}.txt"))
        for number in split_numbers(split, 3)
    ]
    return LAYOUT.dataset(splits)
