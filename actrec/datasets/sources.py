"""The source video or person behind a clip, as the field's file names give it."""

import re
from pathlib import Path


def source_of(path: Path, label: str) -> str:
    """UCF's `v_<Class>_gNN`, or the text before `_<label>` (HMDB-51, KTH, Weizmann). Otherwise its own path."""
    if ucf := re.fullmatch(r"(v_\w+_g\d+)_c\d+(\.\w+)*", path.stem):
        return ucf[1]
    return path.stem.rpartition(f"_{label}")[0] or str(path)
