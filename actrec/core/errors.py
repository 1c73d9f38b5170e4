"""The errors that a user can put right. The command line prints them without a traceback."""

from collections.abc import Sequence


class ActrecError(Exception):
    """Bad input or settings. The message says what was expected and what to change."""


class VideoError(ActrecError):
    """One video cannot be read. The message is the cause alone; the caller knows the path."""


FAILURES = (ActrecError, MemoryError, RuntimeError, ValueError)


def cause_of_failure(error: Exception) -> str:
    """The message for one of the `FAILURES`, which a sweep lists and goes on from. torch's lack of memory is a
    RuntimeError.

    So is submitit's word that the job's time is up, which is no fault of the work in hand, and is raised again.
    """
    if type(error).__module__.startswith("submitit."):
        raise error
    return str(error) or type(error).__name__


def first_few(items: Sequence[object], limit: int = 5) -> str:
    """Indented lines for a message, cut off after `limit` items."""
    lines = [f"  {item}" for item in items[:limit]]
    if len(items) > limit:
        lines.append(f"  ... and {len(items) - limit} more")
    return "\n".join(lines)
