"""Stored formats: a kind, a version, and the steps that bring each older version up to date."""

import ast
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Generic, TypeVar

import msgspec
import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from tickertide.errors import DamagedError, StateError

T = TypeVar("T")


@dataclass(frozen=True)
class Format(Generic[T]):
    """A struct's layout is its format. A change to it adds a step to `upgrades`, which raises the version.

    The first step turns version 1 into version 2, and so on. Steps work on plain lists and dicts.
    """

    kind: str
    layout: type[T]
    upgrades: tuple[Callable[[Any], Any], ...] = ()

    @property
    def version(self) -> int:
        return 1 + len(self.upgrades)

    def read(self, version: int, body: bytes | memoryview | msgspec.Raw, syntax: Any = msgspec.json) -> T:
        if version > self.version:
            raise StateError(
                f"it is {self.kind} format {version} and this tickertide reads {self.version}: upgrade tickertide"
            )
        try:
            for upgrade in self.upgrades[max(version, 1) - 1 :]:
                body = syntax.encode(upgrade(syntax.decode(body)))
            return syntax.decode(body, type=self.layout, dec_hook=lambda _, fields: array_of(fields))
        except (ValueError, TypeError, LookupError, SyntaxError) as error:
            raise DamagedError(f"the {self.kind} is damaged: {error}") from None

    def encode(self, value: T) -> bytearray:
        """A line with the kind and the version, and then MessagePack."""
        stored = bytearray(f"tickertide {self.kind} {self.version}\n".encode())
        msgspec.msgpack.Encoder(enc_hook=array_fields).encode_into(value, stored, len(stored))
        return stored

    def decode(self, stored: bytes | bytearray) -> T:
        line = stored[:40].partition(b"\n")[0]
        name, _, version = line.rpartition(b" ")
        if name != f"tickertide {self.kind}".encode() or not version.isdigit():
            raise DamagedError(f"it is not a tickertide {self.kind}")
        return self.read(int(version), memoryview(stored)[len(line) + 1 :], msgspec.msgpack)


def array_fields(array: np.ndarray) -> tuple[str, tuple[int, ...], memoryview]:
    return _describe(array.dtype), array.shape, np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def array_of(fields: Any) -> np.ndarray:
    description, shape, data = fields
    return np.frombuffer(bytearray(data), _dtype(description)).reshape(shape)


@lru_cache(64)
def _describe(dtype: np.dtype) -> str:
    return repr(dtype_to_descr(dtype))


@lru_cache(64)
def _dtype(description: str) -> np.dtype:
    return descr_to_dtype(ast.literal_eval(description))
