"""The content-addressed store. An entry's name is a hash of everything that its content depends on."""

import hashlib
import json
import shutil
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

from actrec.core.atomic import atomic_path
from actrec.core.errors import ActrecError
from actrec.core.settings import describe

FORMAT_VERSION = 1
ABANDONED_AFTER_SECONDS = 24 * 3600


def make_key(*parts: object) -> str:
    """A hash of JSON data and stages' settings."""
    return hashlib.sha256(json.dumps(describe(parts, for_key=True), sort_keys=True).encode()).hexdigest()[:32]


def readable_size(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"


def _remove_if_possible(lock: Path) -> None:
    with suppress(OSError):  # Windows removes no open file. There the lock removes itself on release.
        lock.unlink()


@dataclass(frozen=True)
class Cache:
    """Several processes or hosts may share one `root`: entries are written atomically and never changed."""

    root: Path

    def path(self, stage: str, key: str) -> Path:
        return self.root / f"v{FORMAT_VERSION}" / stage / key[:2] / key

    @property
    def _scratch(self) -> Path:
        return self.root / f"v{FORMAT_VERSION}" / "partial"

    def writing(self, path: Path) -> AbstractContextManager[Path]:
        return atomic_path(path, scratch=self._scratch)

    @contextmanager
    def locked(self, path: Path) -> Iterator[None]:
        """Keep other processes from making the same entry. The lock dies with its holder.

        It only saves work, so a file system that refuses it is no obstacle.
        """
        with ExitStack() as held:
            with suppress(OSError, NotImplementedError):
                self._scratch.mkdir(parents=True, exist_ok=True)
                held.enter_context(FileLock(lock := self._scratch / f"{path.name}.lock", mode=0o666))
                held.callback(_remove_if_possible, lock)
            yield

    @contextmanager
    def temporary(self) -> Iterator[Cache]:
        """An empty cache on the same disk, which lasts for the block."""
        self._scratch.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=self._scratch) as folder:
            yield Cache(Path(folder))

    @property
    def free_space(self) -> int:
        root = self.root.absolute()
        return shutil.disk_usage(next(folder for folder in (root, *root.parents) if folder.exists())).free

    def require_space(self, size: int, what: str, remedy: str = "") -> None:
        """Clear what killed runs left half written, then refuse work whose `size` in bytes will not fit."""
        self._scratch.mkdir(parents=True, exist_ok=True)
        for partial in self._scratch.iterdir():
            with suppress(OSError):  # another process got there first, or another user owns it
                if time.time() - partial.stat().st_mtime > ABANDONED_AFTER_SECONDS:
                    (shutil.rmtree if partial.is_dir() else Path.unlink)(partial)
        if size > (free := self.free_space):
            raise ActrecError(
                f"{what} will take about {readable_size(size)}, but {self.root} has {readable_size(free)} free. "
                f"Free some space, or set cache_dir to a larger disk.{remedy}"
            )
