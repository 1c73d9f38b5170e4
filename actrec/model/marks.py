"""How a model knows again the videos that it was trained on."""

from actrec.cache.store import make_key
from actrec.features.idt.rows import IDTRows
from actrec.video.file import VideoFile
from actrec.video.paths import bare_name


def marks(video: VideoFile) -> tuple[str, str]:
    """Short hashes by which to know a video again: of its bytes, and of its name."""
    return make_key("bytes", video.identity)[:16], make_key("name", bare_name(video.path, IDTRows.suffixes))[:16]
