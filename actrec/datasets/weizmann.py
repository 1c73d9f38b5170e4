"""Weizmann (Gorelick, Blank, Shechtman, Irani and Basri, 2007). Each split leaves one person out."""

from actrec.datasets.base import Clip, Split
from actrec.datasets.published import Published
from actrec.video.paths import visible

PEOPLE = ("daria", "denis", "eli", "ido", "ira", "lena", "lyova", "moshe", "shahar")
CLASSES = ("bend", "jack", "jump", "pjump", "run", "side", "skip", "walk", "wave1", "wave2")


class Weizmann(Published):
    name = "Weizmann"
    url = "https://www.wisdom.weizmann.ac.il/~vision/SpaceTimeActions.html"
    tree = ("<class>/<person>_<class>.avi",)
    lists = "*/daria_*"
    n_splits = len(PEOPLE)

    def _takes(self, person: str, label: str) -> list[str]:
        """In the full release one person does some actions twice, as in lena_run1 and lena_run2."""
        name, folder = f"{person}_{label}", self.videos / label
        found = {path.name.partition(".")[0] for path in visible(folder)} & {name, f"{name}1", f"{name}2"}
        return sorted(found) or [name]

    def listed(self, number: int) -> Split:
        clips = [
            Clip(self.videos / label / f"{take}.avi", (label,), person)
            for label in CLASSES
            if (self.videos / label).is_dir()
            for person in PEOPLE
            for take in self._takes(person, label)
        ]
        tested = PEOPLE[number - 1]
        return Split(number, [c for c in clips if c.group != tested], [c for c in clips if c.group == tested])
