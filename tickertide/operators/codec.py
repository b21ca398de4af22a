"""The stored form of journal records and snapshots: a kind, a format version, and MessagePack."""

import ast
from functools import lru_cache
from typing import Any, Generic, TypeVar

import msgspec
import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from tickertide.errors import DamagedError, StateError

T = TypeVar("T")


class Codec(Generic[T]):
    """A struct's layout is its format: change one, and raise its version."""

    def __init__(self, kind: str, version: int, layout: type[T]) -> None:
        self._kind, self._version = kind, version
        self._header = f"tickertide {kind} {version}\n".encode()
        self._decoder = msgspec.msgpack.Decoder(layout, dec_hook=_array)

    def encode(self, value: T) -> bytearray:
        stored = bytearray(self._header)
        msgspec.msgpack.Encoder(enc_hook=_fields).encode_into(value, stored, len(stored))
        return stored

    def decode(self, stored: bytes | bytearray) -> T:
        if not stored.startswith(self._header):
            name, _, version = stored[:40].partition(b"\n")[0].rpartition(b" ")
            if name == f"tickertide {self._kind}".encode() and version.isdigit():
                raise StateError(
                    f"it is {self._kind} format {int(version)} and this tickertide reads {self._version}: "
                    "upgrade tickertide"
                )
            raise DamagedError(f"it is not a tickertide {self._kind}")
        try:
            return self._decoder.decode(memoryview(stored)[len(self._header) :])
        except (ValueError, TypeError, SyntaxError) as error:
            raise DamagedError(f"the {self._kind} is damaged: {error}") from None


def _fields(array: np.ndarray) -> tuple[str, tuple[int, ...], memoryview]:
    return _describe(array.dtype), array.shape, np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def _array(_: type, fields: Any) -> np.ndarray:
    description, shape, data = fields
    return np.frombuffer(bytearray(data), _dtype(description)).reshape(shape)


@lru_cache(64)
def _describe(dtype: np.dtype) -> str:
    return repr(dtype_to_descr(dtype))


@lru_cache(64)
def _dtype(description: str) -> np.dtype:
    return descr_to_dtype(ast.literal_eval(description))
