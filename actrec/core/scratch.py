"""Temporary folders."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from actrec.core.errors import ActrecError


@contextmanager
def temporary_folder() -> Iterator[Path]:
    with TemporaryDirectory(prefix="actrec") as folder:
        try:
            yield Path(folder)
        except OSError as error:
            elsewhere = isinstance(error.filename, str) and not error.filename.startswith(folder)
            if elsewhere or error.errno not in {errno.ENOSPC, errno.EDQUOT, errno.EFBIG}:
                raise
            raise ActrecError(
                f"A disk is full ({error.strerror}). Frames and descriptors pass through {Path(folder).parent}: "
                "free some space there, or set TMPDIR to a folder on a larger disk."
            ) from error
