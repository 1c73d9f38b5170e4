"""A fingerprint of a user's class, so that the cache never serves what it gave before an edit."""

import hashlib
import inspect
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, LazyImportType
from typing import Any
from weakref import WeakKeyDictionary

_first_values = WeakKeyDictionary[type, list[str]]()


def is_users(kind: type) -> bool:
    return not kind.__module__.startswith("actrec.")


def _is_constant(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_constant, value))
    return isinstance(value, str | bytes | int | float | None)


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _reached(thing: Any, package: str, seen: set[int]) -> Iterator[object]:
    """The code and the constants of a class or function, and of all in the user's `package` that it names."""
    if isinstance(thing, LazyImportType):
        with suppress(ImportError):  # code that needs it will say so itself
            yield from _reached(thing.resolve(), package, seen)
        return
    if _is_constant(thing):
        yield thing
        return
    inner = [getattr(thing, name, None) for name in ("__func__", "fget", "func", "__wrapped__")]
    if id(thing) in seen or inspect.ismodule(thing):
        return
    seen.add(id(thing))
    if inspect.isclass(thing) and thing.__module__.partition(".")[0] == package:
        inner = [*thing.__bases__, *(x for name, x in vars(thing).items() if callable(x) or not name.startswith("__"))]
    elif inspect.isfunction(thing) and thing.__module__.partition(".")[0] == package:
        yield from (codes := list(_codes(thing.__code__)))
        inner += [thing.__globals__.get(name) for code in codes for name in code.co_names]
        inner += [thing.__defaults__, *(thing.__kwdefaults__ or {}).values()]
        inner += inspect.getclosurevars(thing).nonlocals.values()
    for each in inner:
        if each is not None:
            yield from _reached(each, package, seen)


def _text(code: CodeType) -> str:
    """Without line numbers. A set's order differs between processes."""
    constants = [each for each in code.co_consts if not isinstance(each, CodeType)]
    ordered = [sorted(map(repr, each)) if isinstance(each, frozenset) else each for each in constants]
    return repr((code.co_code, code.co_names, ordered))


def code_fingerprint(kind: type) -> str:
    """From the code as it runs, which a file may no longer hold. Values count as first seen: some are counters."""
    found = list(_reached(kind, kind.__module__.partition(".")[0], set()))
    values = _first_values.setdefault(kind, [repr(each) for each in found if not isinstance(each, CodeType)])
    codes = [_text(each) for each in found if isinstance(each, CodeType)]
    return hashlib.sha256(repr((codes, values)).encode()).hexdigest()
