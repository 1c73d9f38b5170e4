"""UCF-101 (Soomro, Zamir and Shah, 2012), or any part of it whose lists are cut down to match."""

from actrec.datasets.base import Clip, Split
from actrec.datasets.published import Published
from actrec.datasets.sources import source_of

_LINE = r"(?P<label>[^/\\]+)[/\\](?P<name>[^/\\]+\.\w+)(\s+\d+)?"


class UCF101(Published):
    name = "UCF-101"
    url = "https://www.crcv.ucf.edu/data/UCF101.php"
    tree = ("UCF-101/<Class>/v_<Class>_gNN_cNN.avi", "ucfTrainTestlist/trainlist01.txt, testlist01.txt, ...")
    video_folders = ("UCF-101",)
    lists = "ucfTrainTestlist/"
    n_splits = 3

    def _side(self, name: str) -> list[Clip]:
        """The class is the folder's name, since the test lists carry no labels."""
        clips = []
        for line in self.entries(self.root / self.lists / name, _LINE, "'<Class>/<video>' and perhaps a class number"):
            path = self.videos / line["label"] / line["name"]
            clips.append(Clip(path, (line["label"],), source_of(path, line["label"])))
        return clips

    def listed(self, number: int) -> Split:
        return Split(number, self._side(f"trainlist{number:02}.txt"), self._side(f"testlist{number:02}.txt"))
