"""The checks that MindSpore makes on its classes' arguments."""

from __future__ import annotations

import operator
import os
from typing import Any, TypeAlias

from recordio.mindrecord._errors import ParamValueError
from recordio.storage.remote._url import is_url, public_name, without_file_scheme

FileName: TypeAlias = "str | os.PathLike[str]"

_FORBIDDEN = "\\:*?\"<>|`&';"


def path_of(file_name: object) -> str:
    path = os.fspath(file_name) if isinstance(file_name, os.PathLike) else file_name
    if isinstance(path, str) and is_url(path := without_file_scheme(path)):
        raise ParamValueError(
            f"expected a local path, found the URL {public_name(path)!r}; recordio.Loader and"
            " recordio.Dataset read URLs"
        )
    if not isinstance(path, str) or not os.path.basename(path) or "\0" in path:
        raise ParamValueError(f"expected the path of a file, found {file_name!r}")
    return path


def paths_of(file_name: object) -> str | list[str]:
    if not isinstance(file_name, (list, tuple)):
        return path_of(file_name)
    if not file_name:
        raise ParamValueError("the list of files is empty")
    return [path_of(item) for item in file_name]


def new_path_of(file_name: object) -> str:
    """A path that MindSpore would also agree to open."""
    path = path_of(file_name)
    name = os.path.basename(path)
    is_text = name.encode(errors="ignore").decode() == name
    if name != name.strip(" ") or set(name) & set(_FORBIDDEN) or not is_text:
        raise ParamValueError(
            "a file's name must be valid Unicode, must not start or end with a space, and must"
            f" hold none of {' '.join(_FORBIDDEN)}, found {name!r}"
        )
    return path


def integer_in(value: Any, name: str, least: int, most: int | None = None) -> int:
    if not isinstance(value, bool) and hasattr(value, "__index__"):
        number = operator.index(value)
        if least <= number and (most is None or number <= most):
            return number
    allowed = f"of at least {least}" if most is None else f"from {least} to {most}"
    raise ParamValueError(f"{name} must be an integer {allowed}, found {value!r}")
