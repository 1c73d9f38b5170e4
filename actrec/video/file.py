"""A video file, identified by its content."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path


@dataclass(frozen=True)
class VideoFile:
    path: Path

    @cached_property
    def digest(self) -> str:
        """SHA-256 of the bytes. A file that cannot be opened has none, and is reported when it is probed."""
        try:
            with self.path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        except OSError:
            return ""
