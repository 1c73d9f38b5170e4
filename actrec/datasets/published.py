"""The checks that published layouts share: the root, the list files, and the videos that the lists name."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from actrec.datasets.base import Dataset, Split
from actrec.errors import ActrecError, first_few


class PublishedLayout(NamedTuple):
    name: str
    videos: str
    lists: str
    tree: str
    source: str

    def error(self, problem: str) -> ActrecError:
        return ActrecError(
            f"{problem}\nExpected under dataset.root:\n{self.tree}\n{self.name} and its lists are at {self.source}"
        )

    def _missing(self, root: Path) -> list[str]:
        return [f"{folder}/" for folder in (self.videos, self.lists) if not (root / folder).is_dir()]

    def check_root(self, root: Path) -> None:
        if not (missing := self._missing(root)):
            return
        problem = f"{root} has no {' and no '.join(missing)}." if root.is_dir() else f"{root} is not a folder."
        nearby = [root.parent, *(folder.parent for folder in root.glob(f"*/{self.lists}"))]
        hints = [f" Did you mean dataset.root={folder} ?" for folder in nearby if not self._missing(folder)]
        raise self.error(problem + "".join(hints[:1]))

    def lines(self, path: Path) -> Iterator[tuple[str, str]]:
        """The lines of a list that are not blank, each with its place for messages."""
        try:
            text = path.read_text(encoding="utf-8-sig")
        except FileNotFoundError as error:
            raise self.error(f"The list {path} is missing.") from error
        except UnicodeDecodeError as error:
            raise self.error(f"The list {path} is not UTF-8 text. Save it as UTF-8.") from error
        if not text.strip():
            raise self.error(f"The list {path} is empty.")
        for number, line in enumerate(text.splitlines(), start=1):
            if line.strip():
                yield f"{path}, line {number}", line.strip()

    def dataset(self, splits: Sequence[Split]) -> Dataset:
        clips = {clip: clip for split in splits for clip in (*split.train, *split.test)}
        if missing := [clip.path for clip in clips if not clip.path.is_file()]:
            raise self.error(f"{len(missing)} of the {len(clips)} listed videos are missing:\n{first_few(missing)}")
        # One object a clip across the splits, so that each file is hashed once.
        shared = [Split(number, *([clips[clip] for clip in side] for side in sides)) for number, *sides in splits]
        return Dataset(name=self.name, splits=shared, published=True)
