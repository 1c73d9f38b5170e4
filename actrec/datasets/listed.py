"""The user's own videos, as Python gives them: a folder, a table, or lists of videos and labels."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic.dataclasses import dataclass

from actrec.core.errors import ActrecError, first_few
from actrec.core.scratch import temporary_folder
from actrec.core.settings import STRICT
from actrec.datasets.base import Clip, Source
from actrec.datasets.folder import Folder
from actrec.datasets.grouping import group_name
from actrec.datasets.own import Listing, OwnSource, class_name
from actrec.datasets.table import Table
from actrec.video.arrays import Video, as_file
from actrec.video.file import check_rate
from actrec.video.info import ASSUMED_RATE
from actrec.video.paths import VIDEO_SUFFIXES, is_table
from actrec.video.regions import Regions

Data = str | PathLike[str] | Source | Iterable[Video]


@dataclass(frozen=True, kw_only=True, config=STRICT)
class _Lists(OwnSource):
    paths: list[Path]
    labels: list[tuple[str, ...]]
    groups: list[str]

    @property
    def name(self) -> str:
        return "videos"

    def listing(self, suffixes: tuple[str, ...] = VIDEO_SUFFIXES) -> Listing:
        if missing := [path for path in self.paths if not path.exists()]:
            raise ActrecError(f"{len(missing)} of the {len(self.paths)} videos are missing:\n{first_few(missing)}")
        clips = map(partial(Clip, rate=self.rate), self.paths, self.labels, self.groups, strict=True)
        return Listing.of(list(dict.fromkeys(clips))).in_regions(self.regions)


def _names(label: object) -> tuple[str, ...]:
    """A name or number, or several. An array's or a tensor's values count as Python's."""
    label = label.tolist() if hasattr(label, "tolist") else label
    several = label if isinstance(label, list | tuple | set | frozenset) else [label]
    if not several or any(each is None or each != each or each == "" for each in several):
        raise ActrecError(f"Got the label {label!r}. Every video needs a name or number, or a list of them.")
    return tuple(sorted({class_name(str(each)) for each in several}))


@contextmanager
def source_for(
    data: Data,
    labels: Iterable[object] | None,
    groups: Iterable[object] | None,
    rate: float | None,
    *,
    array_rate: float = ASSUMED_RATE,
    regions: Regions | None = None,
    **table: Any,
) -> Iterator[Source]:
    """Arrays of frames are files for the length of the block. `table` holds settings for a table.

    `rate` is that of the arrays, which is otherwise `array_rate`. If there are none, it is the files' true one.
    """
    check_rate(rate)
    if isinstance(data, str | PathLike | Source):
        if labels is not None or groups is not None:
            raise ActrecError("labels and groups go with a list of videos. A folder or table gives its own.")
        if not isinstance(data, Source):
            data = Table(root=Path(data), **table) if is_table(Path(data)) else Folder(root=Path(data))
        given: dict[str, Any] = {name: value for name, value in (("rate", rate), ("regions", regions)) if value}
        yield replace(data, **given) if given and isinstance(data, OwnSource) else data
        return
    if labels is None:
        raise ActrecError("A list of videos needs a list of labels.")
    with temporary_folder() as folder:
        names, paths = list(map(_names, labels)), []
        for index, video in enumerate(data):
            paths.append(as_file(video, rate or array_rate, folder / f"videos[{index}]").absolute())
        ties = [""] * len(paths) if groups is None else [group_name(_names(group)[0]) for group in groups]
        if not paths or len(paths) != len(names) or len(paths) != len(ties):
            raise ActrecError(f"Got {len(paths)} videos, {len(names)} labels and {len(ties)} groups. Expected as many.")
        yield _Lists(
            root=folder,
            paths=paths,
            labels=names,
            groups=ties,
            regions=regions,
            rate=None if any(folder.iterdir()) else rate,
        )
