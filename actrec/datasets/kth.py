"""KTH (Schuldt, Laptev and Caputo, 2004). Each of a video's listed sequences is a clip."""

import re

from actrec.datasets.base import Clip, Split
from actrec.datasets.published import Published

_PEOPLE = r"(?P<side>Training|Validation|Test):\s*(?P<numbers>person[\d,\s]+)"
_VIDEO = r"(?P<name>person(?P<person>\d+)_(?P<label>[a-z]+)_d\d)\s+(frames\s+(?P<spans>(\d+-\d+[,\s]*)+)|\*missing\*)"


class KTH(Published):
    """The training and validation people together are trained on, as is usual: 16 people, against 9 for the test."""

    name = "KTH"
    url = "https://www.csc.kth.se/cvap/actions/"
    tree = ("<class>/personNN_<class>_dN_uncomp.avi", "00sequences.txt")
    lists = "00sequences.txt"

    def _clips(self, line: re.Match[str], place: str) -> list[Clip]:
        spans = [range(int(first) - 1, int(last)) for first, last in re.findall(r"(\d+)-(\d+)", line["spans"] or "")]
        if not all(span and span.start >= 0 for span in spans):
            raise self.error(f"{place}: expected ranges of frames from 1 up, got {line['spans']!r}.")
        path = self.videos / line["label"] / f"{line['name']}_uncomp.avi"
        return [Clip(path, (line["label"],), f"person{line['person']}", span=span) for span in spans]

    def listed(self, number: int) -> Split:
        path = self.root / self.lists
        train: list[Clip] = []
        test: list[Clip] = []
        side_of: dict[int, list[Clip]] = {}
        for line_number, line in self.lines(path):
            place = f"{path}, line {line_number}"
            if people := re.fullmatch(_PEOPLE, line):
                side = test if people["side"] == "Test" else train
                side_of.update(dict.fromkeys(map(int, re.findall(r"\d+", people["numbers"])), side))
            elif video := re.fullmatch(_VIDEO, line):
                if int(video["person"]) not in side_of:
                    raise self.error(f"{place}: no Training, Validation or Test line above names this person.")
                side_of[int(video["person"])].extend(self._clips(video, place))
            elif re.search(r"person\d+_", line):
                raise self.error(f"{place}: expected 'personNN_<class>_dN frames 1-95, 96-185', got {line!r}.")
        return Split(number, train, test)
