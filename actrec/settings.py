"""A stage's constructor arguments: checked on the way in, and written out for cache keys and saved models."""

import inspect
from collections.abc import Iterable
from typing import Any

from pydantic import ConfigDict, validate_call

from actrec.errors import ActrecError

STRICT = ConfigDict(extra="forbid", arbitrary_types_allowed=True, allow_inf_nan=False)

checked = validate_call(config=STRICT)


def describe(stage: object) -> Any:
    """A stage as JSON data. It must keep each constructor argument in an attribute of the same name."""
    if isinstance(stage, str | int | float | dict | None):
        return stage
    if isinstance(stage, tuple | list):
        return [describe(item) for item in stage]
    names = inspect.signature(type(stage)).parameters
    return {"kind": type(stage).__name__, **{name: describe(getattr(stage, name)) for name in names}}


def rebuild(description: Any, kinds: Iterable[type]) -> Any:
    """Undo `describe`. Only the classes in `kinds` can be named, so a description cannot run other code."""
    if not (isinstance(description, dict) and "kind" in description):
        return description
    known = {kind.__name__: kind for kind in kinds}
    arguments = {name: rebuild(value, known.values()) for name, value in description.items() if name != "kind"}
    if description["kind"] not in known:
        raise ActrecError(f"Unknown stage {description['kind']!r}; this version of actrec knows {', '.join(known)}.")
    return known[description["kind"]](**arguments)
