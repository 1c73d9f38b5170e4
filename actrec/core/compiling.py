"""Compiling a function with Numba, and keeping the result on disk where that is safe."""

import hashlib
import logging
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba

log = logging.getLogger(__name__)


@cache
def _sources_stamp() -> str:
    """Of every module with kernels or their helpers. Numba itself notices a change only in a kernel's own file."""
    sources = (path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    marks = (b"actrec.core.compiling", b"actrec.core.simd", b"import numba")
    return hashlib.sha256(b"".join(text for text in sources if any(mark in text for mark in marks))).hexdigest()[:12]


@cache
def _warn_uncached() -> None:
    log.warning("Compiled code cannot be kept, which slows each start. Set NUMBA_CACHE_DIR to a writable folder.")


def kernel(function: Callable[..., Any]) -> Any:
    function.__qualname__ += f"_{_sources_stamp()}"  # which names its files in Numba's cache
    compiled = partial(numba.njit, function, nogil=True, error_model="numpy")
    try:
        return compiled(cache=True)
    except RuntimeError:  # there is nowhere to write
        _warn_uncached()
        return compiled()
