"""Streams' addresses, which may hold a password."""

import re

_ADDRESS = re.compile(r"([a-zA-Z][a-zA-Z0-9+.-]*)://(?:.*@)?([\w.:\[\]-]*).*", re.DOTALL)


def is_address(text: str) -> bool:
    return "://" in text


def without_secrets(text: str) -> str:
    """An address as its scheme and host alone. Cameras take a password before the host, in the path or in the query."""
    return _ADDRESS.sub(r"\1://\2", text)
