"""A stage's constructor arguments: checked on the way in, and written out for cache keys and saved models."""

import inspect
from collections.abc import Collection
from typing import Annotated, Any

from pydantic import ConfigDict, Field, ValidationError, validate_call

from actrec.errors import ActrecError

STRICT = ConfigDict(extra="forbid", arbitrary_types_allowed=True, allow_inf_nan=False)

Seed = Annotated[int, Field(ge=0, lt=2**32)]

checked = validate_call(config=STRICT)

_USER = "user."


def faults_of(error: ValidationError, prefix: str = "") -> list[str]:
    """A line for each wrong setting."""
    faults: dict[str, list[str]] = {}
    for fault in error.errors():
        depth = 2 if fault["loc"][:1] == ("tuning",) else 1  # elsewhere, what follows names a member of a union
        key = (prefix + ".".join(map(str, fault["loc"][:depth]))).rstrip(".")
        unknown = fault["type"] in {"unexpected_keyword_argument", "extra_forbidden"}
        heading = f"{key}={fault['input']}" if fault["loc"] else key
        faults.setdefault(heading, []).append("no such setting" if unknown else fault["msg"])
    return [f"{heading}: {'; or '.join(messages)}" for heading, messages in faults.items()]


def _name(kind: type) -> str:
    return kind.__name__ if kind.__module__.startswith("actrec.") else f"{_USER}{kind.__name__}"


def _names(kind: type) -> list[str]:
    """A constructor's arguments. Its `**` argument stands for those of the parent class."""
    names = []
    for name, parameter in inspect.signature(kind).parameters.items():
        names += _names(kind.__bases__[0]) if parameter.kind is parameter.VAR_KEYWORD else [name]
    return names


def describe(stage: object) -> Any:
    """A stage as JSON data. It must keep each constructor argument in an attribute of the same name."""
    if isinstance(stage, str | int | float | None):
        return stage
    if isinstance(stage, dict):
        return {name: describe(item) for name, item in stage.items()}
    if isinstance(stage, tuple | list):
        return [describe(item) for item in stage]
    return {"kind": _name(type(stage)), **{name: describe(getattr(stage, name)) for name in _names(type(stage))}}


def rebuild(description: Any, kinds: Collection[type]) -> Any:
    """Undo `describe`. Only the classes in `kinds` can be named, so a description cannot run other code."""
    if isinstance(description, list):
        return [rebuild(item, kinds) for item in description]
    if not isinstance(description, dict):
        return description
    known = {_name(kind): kind for kind in kinds}
    arguments = {name: rebuild(value, kinds) for name, value in description.items() if name != "kind"}
    if (kind := description.get("kind")) is None:
        return arguments
    if kind in known:
        return known[kind](**arguments)
    if kind.startswith(_USER):
        raise ActrecError(
            "This model uses a transform that is not part of actrec, and a model holds no code. Supply it with "
            f"Recognizer.load(..., transforms=[{kind.removeprefix(_USER)}])."
        )
    raise ActrecError(f"Unknown stage {kind!r}; this version of actrec knows {', '.join(known)}.")
