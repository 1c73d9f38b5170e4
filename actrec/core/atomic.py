"""Files that appear whole or not at all."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic_path(path: Path, *, scratch: Path | None = None) -> Iterator[Path]:
    """A path to write to, which replaces `path` if the block succeeds. `scratch` must be on the same file system."""
    partial = (scratch or path.parent) / f".{uuid.uuid4().hex}.partial"
    for folder in (path.parent, partial.parent):
        folder.mkdir(parents=True, exist_ok=True)
    try:
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
