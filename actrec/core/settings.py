"""A stage's constructor arguments: checked on the way in, and written out for cache keys and saved models."""

import inspect
from collections.abc import Collection
from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, Field, ValidationError, validate_call

from actrec.core.errors import ActrecError
from actrec.core.user_code import code_fingerprint, is_users

STRICT = ConfigDict(extra="forbid", arbitrary_types_allowed=True, allow_inf_nan=False)

Seed = Annotated[int, Field(ge=0, lt=2**32)]

checked = validate_call(config=STRICT)

_USER = "user."
_NESTED = {(name,) for name in ("columns", "end_to_end", "transfer", "tuning")}


def _not_a_flag(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("expected a number")
    return value


NOT_A_FLAG = BeforeValidator(_not_a_flag)  # for a number whose name is a flag elsewhere: pydantic reads true as 1


def faults_of(error: ValidationError, prefix: str = "") -> list[str]:
    """A line for each wrong setting."""
    faults: dict[str, list[str]] = {}
    for fault in error.errors():
        depth = 2 if fault["loc"][:1] in _NESTED else 1  # elsewhere, what follows names a member of a union
        key = (prefix + ".".join(map(str, fault["loc"][:depth]))).rstrip(".")
        unknown = fault["type"] in {"unexpected_keyword_argument", "extra_forbidden"}
        heading = f"{key}={fault['input']}" if fault["loc"] and fault["type"] != "missing" else key
        faults.setdefault(heading, []).append("no such setting" if unknown else fault["msg"])
    return [f"{heading}: {'; or '.join(messages)}" for heading, messages in faults.items()]


def _name(kind: type) -> str:
    return f"{_USER}{kind.__name__}" if is_users(kind) else kind.__name__


def setting_names(kind: type) -> list[str]:
    """A constructor's arguments. Its `**` argument stands for those of the parent class."""
    names = []
    for name, parameter in inspect.signature(kind).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            names += setting_names(kind.__bases__[0]) if kind.__bases__ else []
        elif parameter.kind is not parameter.VAR_POSITIONAL:
            names.append(name)
    return list(dict.fromkeys(names))


def _former_values(kind: type) -> dict[str, Any]:
    """A class's `added_settings` name the arguments that a release lacked, each with the value that acts as it did."""
    return {name: x for base in kind.__mro__[::-1] for name, x in vars(base).get("added_settings", {}).items()}


def describe(stage: object, *, for_key: bool = False) -> Any:
    """A stage as JSON data. It must keep each constructor argument in an attribute of the same name.

    An added setting is left out at its former value, so the keys of a released cache stay as they were.
    A key also follows the code of a user's class, unless that has a `version` which does so.
    """
    if isinstance(stage, str | int | float | None):
        return stage
    if isinstance(stage, dict):
        return {name: describe(item, for_key=for_key) for name, item in stage.items()}
    if isinstance(stage, tuple | list):
        return [describe(item, for_key=for_key) for item in stage]
    kind, former = type(stage), _former_values(type(stage))
    own = getattr(stage, "described", None)  # for a stage whose arguments are not plain data
    settings = own() if own else {name: getattr(stage, name) for name in setting_names(kind)}
    settings = {name: value for name, value in settings.items() if name not in former or value != former[name]}
    if for_key and is_users(kind) and not getattr(kind, "versions_itself", False):
        settings["code of kind"] = code_fingerprint(kind)
    return {"kind": _name(kind), **describe(settings, for_key=for_key)}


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
        return known[kind](**_former_values(known[kind]) | arguments)
    if kind.startswith(_USER):
        name = kind.removeprefix(_USER)
        raise ActrecError(
            f"This model uses {name}, which is not part of actrec, and a model holds no "
            f"code. Allow the module that defines it with --trust MODULE, or load it with trust=[{name}]."
        )
    raise ActrecError(f"Unknown stage {kind!r}; this version of actrec knows {', '.join(known)}.")
