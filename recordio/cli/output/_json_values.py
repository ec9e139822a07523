"""Values as strict JSON, with nothing lost.

| Value | JSON |
| --- | --- |
| An integer | A number with every digit |
| A finite float | A number with a point or an exponent, which reads back as the same float |
| NaN, infinities | `{"float": "nan"}`, `{"float": "inf"}`, `{"float": "-inf"}` |
| Bytes | A string if they are UTF-8, and otherwise `{"b64": "..."}` |
| An array | Nested lists |
| A masked value | `null` |
"""

from __future__ import annotations

import base64
import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np


def to_json(value: Any) -> Any:
    """Turn Python and numpy values into what `json_line` takes."""
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return {"b64": base64.b64encode(value).decode()}
    if isinstance(value, (np.ndarray, np.generic)):
        plain = value.tolist()
        kind = value.dtype.kind
        return plain if kind in "iub" or (kind == "f" and _all_finite(value)) else to_json(plain)
    if isinstance(value, float):
        return value if math.isfinite(value) else {"float": str(value)}
    if isinstance(value, Mapping):
        return {key: to_json(each) for key, each in value.items()}
    if isinstance(value, (list, tuple)):
        return [to_json(each) for each in value]
    return value


def _all_finite(values: Any) -> bool:
    return bool(np.isfinite(np.asarray(values)).all())


def from_json(value: dict[str, Any]) -> Any:
    """The bytes or float that an object stands for, or else the object. An `object_hook`.

    Raises:
        ValueError: The text under "b64" is not base64.
    """
    if len(value) == 1:
        if isinstance(encoded := value.get("b64"), str):
            return base64.b64decode(encoded, validate=True)
        if value.get("float") in ("nan", "inf", "-inf"):
            return float(value["float"])
    return value


def json_line(value: Any, indent: int | None = None) -> str:
    """Serialize in ASCII, which is valid in any locale and cannot act on a terminal."""
    return json.dumps(value, allow_nan=False, indent=indent)
