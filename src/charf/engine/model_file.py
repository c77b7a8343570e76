"""Fitted models as plain arrays and JSON in one .npz file. Reading one runs nothing that the file brings."""

import dataclasses
import enum
import json
import sys
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from charf.methods import fitter
from charf.methods.interface import Model

PACKAGES = ("charf.methods.", "charf.hmm.", "charf.cohort.")  # whose dataclasses and enums a model may hold


def save_model(model: Any, key: str, path: Path) -> None:
    with path.open("wb") as file:
        np.savez(file, **as_arrays(model, key))


def as_arrays(value: Any, key: str = "") -> dict[str, Any]:
    arrays: dict[str, Any] = {}
    text = json.dumps({"key": key, "model": _encoded(value, arrays)})
    return {"json": np.frombuffer(text.encode(), np.uint8), **arrays}


def from_arrays(arrays: Mapping[str, np.ndarray], key: str = "") -> Any:
    """None if they were saved under another key."""
    saved = json.loads(arrays["json"].tobytes())
    return _decoded(saved["model"], arrays) if saved["key"] == key else None


def load_model(method: str, key: str, path: Path) -> Model | None:
    """None if the file is absent, damaged, or was saved under another key."""
    fitter(method)  # imports the model's classes, which the file cannot
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            return from_arrays(arrays, key)
    except (OSError, EOFError, zipfile.BadZipFile, ValueError, LookupError, TypeError, AttributeError, RuntimeError):
        return None


def _encoded(value: Any, arrays: dict[str, Any]) -> Any:
    if isinstance(value, np.ndarray | np.generic):  # a float32 must not come back as a float
        arrays[name := f"array{len(arrays)}"] = value
        return {"array" if isinstance(value, np.ndarray) else "scalar": name}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, tuple):
        return [_encoded(item, arrays) for item in value]
    if isinstance(value, dict):
        return {"dict": _encoded(tuple(value.items()), arrays)}
    _class(name := f"{type(value).__module__}:{type(value).__name__}")
    if isinstance(value, enum.Enum):
        return {name: {"value": value.value}}
    return {name: {field.name: _encoded(getattr(value, field.name), arrays) for field in dataclasses.fields(value)}}


def _decoded(node: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    if isinstance(node, list):
        return tuple(_decoded(item, arrays) for item in node)
    if not isinstance(node, dict):
        return node
    ((kind, content),) = node.items()
    if kind in ("array", "scalar"):
        return arrays[content] if kind == "array" else arrays[content][()]
    if kind == "dict":
        return dict(_decoded(content, arrays))
    made = _class(kind)
    if issubclass(made, enum.Enum):
        return made(content["value"])
    return made(**{name: _decoded(value, arrays) for name, value in content.items()})


def _class(name: str) -> Any:
    module, _, kind = name.partition(":")
    found = vars(sys.modules[module])[kind]
    if not (
        found.__module__.startswith(PACKAGES) and (dataclasses.is_dataclass(found) or issubclass(found, enum.Enum))
    ):
        raise TypeError(f"{name} is not among the classes that a model may hold")
    return found
