"""Olympic Sports (Niebles, Chen and Fei-Fei, 2010), as .seq files or converted."""

from pathlib import Path

from actrec.datasets.base import Clip, Split
from actrec.datasets.published import Published

_LINE = r"(?P<source>[^/\\\s]+)_\d+_\d+(\.\w+)?"
_CLASS_OF_LIST = {"platform_10m": "diving_platform_10m", "springboard_3m": "diving_springboard_3m"}
_PUBLISHED_SPELLING = {"diving_platform_10m": "diving_platfrom_10m"}


class OlympicSports(Published):
    name = "Olympic Sports"
    url = "http://vision.stanford.edu/Datasets/OlympicSports/"
    tree = ("<class>/<id>_<start>_<end>.seq, or .avi and the like", "train_test_split/{train,test}/<class>.txt")
    lists = "train_test_split/"
    metric = "mAP"

    def _side(self, side: str) -> list[Clip]:
        lists, clips = self.root / self.lists, []
        for stem in sorted({path.stem for path in lists.glob("t*/[!.]*.txt")}):
            name = stem.replace(" ", "_")
            label = _CLASS_OF_LIST.get(name, name)
            spellings = [self.videos / each for each in (label, _PUBLISHED_SPELLING.get(label, label), stem, name)]
            folder = next(filter(Path.is_dir, spellings), spellings[0])
            lines = self.entries(lists / side / f"{stem}.txt", _LINE, "<id>_<start>_<end>")
            clips += [Clip(folder / line[0], (label,), line["source"]) for line in lines]
        return clips

    def listed(self, number: int) -> Split:
        return Split(number, self._side("train"), self._side("test"))
