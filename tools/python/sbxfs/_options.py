"""From keyword arguments to the KEY=VALUE words of a control file."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Union

Option = Union[
    None,
    bool,
    float,
    str,
    "os.PathLike[str]",
    Sequence[str],
    Mapping[str, Union[str, Sequence[str]]],
]

_SINGULARS = {"labels": "label", "secrets": "secret", "secret-values": "secret-value"}
_COMMA_LISTS = ("allow", "deny", "secret.")


def _pairs(key: str, value: Option) -> Iterator[tuple[str, str]]:
    if isinstance(value, Mapping):
        for name, inner in value.items():
            if "=" in name:
                raise ValueError(f"a name in {key} cannot hold '='")
            yield from _pairs(f"{_SINGULARS.get(key, key)}.{name}", inner)
    elif isinstance(value, bool):
        yield key, "yes" if value else "no"
    elif isinstance(value, (str, os.PathLike)):
        yield key, os.fspath(value)
    elif isinstance(value, (int, float)):
        yield key, str(value)
    elif value is not None and key.startswith(_COMMA_LISTS):
        yield key, ",".join(value)
    elif value is not None:
        yield from ((key, item) for item in value)


def option_words(options: Mapping[str, Option]) -> list[str]:
    """Also fills in what only the caller knows, as the sbxfs command does."""
    pairs = [
        pair
        for key, value in options.items()
        for pair in _pairs(key if "." in key else key.replace("_", "-"), value)
    ]
    words = []
    for key, value in pairs:
        if key == "project" and value:
            value = os.path.abspath(os.path.expanduser(value))
        elif (key, value) == ("tools", "host"):
            value = ":".join(filter(os.path.isabs, os.get_exec_path())) or value
        elif key.startswith("secret.") and value:
            name = key.removeprefix("secret.")
            if os.environ.get(name) and f"secret-value.{name}" not in dict(pairs):
                words.append(f"secret-value.{name}={os.environ[name]}")
        words.append(f"{key}={value}")
    return words
