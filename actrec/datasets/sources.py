"""The source video or person behind a clip, as published sets' file names give it."""

import re
from pathlib import Path
from unicodedata import normalize


def ucf_source(path: Path) -> str | None:
    return found[1] if (found := re.fullmatch(r"(v_\w+_g\d+)_c\d+(\.\w+)*", path.stem)) else None


def source_of(path: Path, label: str) -> str:
    """UCF's `v_<Class>_gNN`, or the text before `_<label>` (HMDB-51, KTH, Weizmann). Otherwise its own path.

    The label must be whole, so that class 1 is not found in IMG_1234.
    """
    if ucf := ucf_source(path):
        return ucf
    whole = r"(?!\d)" if label[-1:].isdigit() else r"(?![^\W\d_])"
    named = re.match(rf"(.+)_{re.escape(normalize('NFC', label))}{whole}", normalize("NFC", path.stem), re.IGNORECASE)
    return named[1].casefold() if named else str(path)
