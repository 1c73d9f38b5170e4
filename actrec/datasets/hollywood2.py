"""Hollywood2's actions (Marszalek, Laptev and Schmid, 2009), with the clean training set."""

from actrec.datasets.base import Clip, Split
from actrec.datasets.published import Published

# ClipSets/ also holds lists that are not of these classes.
CLASSES = (
    *("AnswerPhone", "DriveCar", "Eat", "FightPerson", "GetOutCar", "HandShake"),
    *("HugPerson", "Kiss", "Run", "SitDown", "SitUp", "StandUp"),
)
_SIDES = ("train", "test")


class Hollywood2(Published):
    """The lists do not name a clip's film, so each clip is a group of its own."""

    name = "Hollywood2"
    url = "https://www.di.ens.fr/~laptev/actions/hollywood2/"
    tree = ("AVIClips/*.avi", "ClipSets/<Class>_train.txt, <Class>_test.txt")
    video_folders = ("AVIClips",)
    lists = "ClipSets/"
    metric = "mAP"
    multi_label = True

    def _side(self, side: str) -> list[Clip]:
        lists = self.root / self.lists
        labels: dict[str, dict[str, None]] = {}
        for label in CLASSES:
            if not any((lists / f"{label}_{either}.txt").exists() for either in _SIDES):
                continue
            for line in self.entries(lists / f"{label}_{side}.txt", r"(\S+)\s+([+-]?1)", "a clip, then 1 or -1"):
                shown = labels.setdefault(line[1], {})
                if int(line[2]) == 1:
                    shown[label] = None
        return [Clip(self.videos / name, tuple(shown), name) for name, shown in labels.items()]

    def listed(self, number: int) -> Split:
        return Split(number, *map(self._side, _SIDES))
