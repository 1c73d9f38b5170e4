"""A stage's constructor arguments: checked on the way in, and written out for cache keys and saved models."""

import inspect
from collections.abc import Collection
from typing import Any

from pydantic import ConfigDict, validate_call

from actrec.errors import ActrecError

STRICT = ConfigDict(extra="forbid", arbitrary_types_allowed=True, allow_inf_nan=False)

checked = validate_call(config=STRICT)

_USER = "user."


def _name(kind: type) -> str:
    return kind.__name__ if kind.__module__.startswith("actrec.") else f"{_USER}{kind.__name__}"


def describe(stage: object) -> Any:
    """A stage as JSON data. It must keep each constructor argument in an attribute of the same name."""
    if isinstance(stage, str | int | float | dict | None):
        return stage
    if isinstance(stage, tuple | list):
        return [describe(item) for item in stage]
    names = inspect.signature(type(stage)).parameters
    return {"kind": _name(type(stage)), **{name: describe(getattr(stage, name)) for name in names}}


def rebuild(description: Any, kinds: Collection[type]) -> Any:
    """Undo `describe`. Only the classes in `kinds` can be named, so a description cannot run other code."""
    if isinstance(description, list):
        return [rebuild(item, kinds) for item in description]
    if not (isinstance(description, dict) and "kind" in description):
        return description
    known = {_name(kind): kind for kind in kinds}
    arguments = {name: rebuild(value, kinds) for name, value in description.items() if name != "kind"}
    if (kind := description["kind"]) in known:
        return known[kind](**arguments)
    if kind.startswith(_USER):
        raise ActrecError(
            "This model uses a transform that is not part of actrec, and a model holds no code. Supply it with "
            f"Recognizer.load(..., transforms=[{kind.removeprefix(_USER)}])."
        )
    raise ActrecError(f"Unknown stage {kind!r}; this version of actrec knows {', '.join(known)}.")
