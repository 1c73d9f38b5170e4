"""What published layouts share: checks of the root, the list files, and the videos that the lists name."""

import re
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import ClassVar

from actrec.core.errors import ActrecError, first_few
from actrec.core.task import Metric
from actrec.datasets.base import Clip, Dataset, Source, Split
from actrec.video.paths import VIDEO_SUFFIXES, Finder, bare_name, visible

ARCHIVES = (".7z", ".rar", ".tar", ".tgz", ".zip")


class Published(Source):
    """A published data set.

    `video_folders` are the places under the root where the videos may be, and `lists` a pattern for the lists.
    """

    name: ClassVar[str]
    url: ClassVar[str]
    tree: ClassVar[tuple[str, ...]]
    video_folders: ClassVar[tuple[str, ...]] = (".",)
    lists: ClassVar[str]
    n_splits: ClassVar[int] = 1
    metric: ClassVar[Metric] = "accuracy"
    multi_label: ClassVar[bool] = False
    background: ClassVar[str | None] = None

    @abstractmethod
    def listed(self, number: int) -> Split:
        """The clips as the lists name them. Their files may have other suffixes, or be missing."""

    @cached_property
    def videos(self) -> Path:
        return next(self.root / folder for folder in self.video_folders if (self.root / folder).is_dir())

    def error(self, problem: str) -> ActrecError:
        tree = first_few(self.tree)
        places = {self.root / folder for folder in (".", *self.video_folders)}
        if packed := sorted(path for place in places for path in place.glob("*") if path.suffix.lower() in ARCHIVES):
            problem += f"\nAre they still packed? Unpack {packed[0]}, and any archives beside it or inside it."
        return ActrecError(f"{problem}\nExpected under dataset.root:\n{tree}\n{self.name} is at {self.url}")

    def lines(self, path: Path) -> Iterator[tuple[int, str]]:
        """The lines of a list that are not blank, with their numbers."""
        try:
            text = path.read_text(encoding="utf-8-sig")
        except FileNotFoundError as error:
            raise self.error(f"The list {path} is missing.") from error
        except UnicodeDecodeError as error:
            raise self.error(f"The list {path} is not UTF-8 text. Save it as UTF-8.") from error
        if not text.strip():
            raise self.error(f"The list {path} is empty.")
        yield from ((number, line.strip()) for number, line in enumerate(text.splitlines(), start=1) if line.strip())

    def entries(self, path: Path, pattern: str, expected: str) -> Iterator[re.Match[str]]:
        """The lines of a list, each of which must match `pattern`."""
        for number, line in self.lines(path):
            if not (match := re.fullmatch(pattern, line)):
                raise self.error(f"{path}, line {number}: expected {expected}, got {line!r}.")
            yield match

    def _absent(self, root: Path) -> list[str]:
        found = {
            f"{self.video_folders[0]}/": any((root / folder).is_dir() for folder in self.video_folders),
            self.lists: any(root.glob(self.lists)),
        }
        return [name for name, there in found.items() if not there]

    def _check_root(self) -> None:
        root = self.root
        if not (absent := self._absent(root)):
            return
        problem = f"{root} has no {' and no '.join(absent)}." if root.is_dir() else f"{root} is not a folder."
        nearby = [root.parent, *root.glob("*/")]
        hints = [f" Did you mean dataset.root={folder} ?" for folder in nearby if not self._absent(folder)]
        raise self.error(problem + "".join(hints[:1]))

    def _locate(self, dataset: Dataset, suffixes: tuple[str, ...]) -> Dataset:
        """Take each listed file or, failing that, the one of its name with another of the `suffixes`."""

        @cache
        def files(folder: Path) -> dict[str, Path]:
            paths = visible(folder) if folder.is_dir() else []
            wanted = filter(Finder(suffixes).wants, sorted(paths, key=Path.is_file))  # a file before its frames
            return {bare_name(path, suffixes): path for path in wanted}

        def find(clip: Clip) -> Path | None:
            if clip.path.suffix.lower() in suffixes and clip.path.is_file():
                return clip.path
            return files(clip.path.parent).get(bare_name(clip.path))

        found = {clip.path: find(clip) for clip in dataset.clips}
        if missing := [path for path, file in found.items() if file is None]:
            kind = "" if suffixes == VIDEO_SUFFIXES else f" as {' or '.join(suffixes)} files"
            problem = f"{len(missing)} of the {len(found)} listed videos are missing{kind}:\n{first_few(missing)}"
            raise self.error(problem)
        return dataset.with_clips(lambda clip: replace(clip, path=found[clip.path] or clip.path, as_it_is=True))

    def read(self, suffixes: tuple[str, ...] = VIDEO_SUFFIXES) -> Dataset:
        self._check_root()
        splits = [
            Split(number, *(list(dict.fromkeys(side)) for side in sides))
            for number, *sides in map(self.listed, self.split_numbers(self.n_splits))
        ]
        dataset = Dataset(
            name=self.name,
            splits=splits,
            published=True,
            metric=self.metric,
            multi_label=self.multi_label,
            background=self.background,
            notes=["The splits are the published ones."],
        )
        return self._locate(dataset, suffixes)
