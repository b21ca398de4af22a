"""The steps that bring the workers' older stored formats up to date. A released step never changes."""

import ast
from typing import Any

import msgspec
import numpy as np


def journal_1_to_2(batch: Any) -> Any:
    """It says which topics its rows came from."""
    return [*batch, ("", "", "")]


def journal_2_to_3(batch: Any) -> Any:
    """A text has an eleventh key."""
    return [*batch[:3], _with_eleven_keys(*batch[3]), *batch[4:]]


def snapshot_1_to_2(snapshot: Any) -> Any:
    """Each part of the market has its own state, and the board is in the topics' format."""
    market = snapshot["market"]
    _group(market, "crowd", "baselines", "traffic", "silent")
    for number, day in market["days"].items():
        _group(day, "crowd", "counts", "newest", "voices", "authors", "traffic")
        _group(day, "opinions", "pool", "unreviewed", "shown")
        _group(day, "direction", "tweets", "candles")
        day["direction"]["day"] = number
    return snapshot | {"board": msgspec.json.encode(snapshot["board"])}


def snapshot_2_to_3(snapshot: Any) -> Any:
    """A text has an eleventh key."""
    for day in snapshot["market"]["days"].values():
        for sample in (day["crowd"]["voices"], day["direction"]["tweets"], day["opinions"]["pool"]):
            sample["rows"] = _with_eleven_keys(*sample["rows"])
    return snapshot


def _with_eleven_keys(description: str, shape: list[int], data: bytes) -> tuple[str, list[int], bytes]:
    """Of a stored array. The texts are gone, so the tenth key stands twice, which joins no more of them."""
    row = np.dtype(ast.literal_eval(description))
    fields: Any = row.fields
    voice, start = fields.get("voice", (row, 0))
    end = start + voice.fields["keys"][1] + 40
    rows = np.frombuffer(data, np.uint8).reshape(-1, row.itemsize)
    wider = np.hstack([rows[:, :end], rows[:, end - 4 :]])
    return description.replace("'keys', '<u4', (10,)", "'keys', '<u4', (11,)"), shape, wider.tobytes()


def _group(fields: dict[str, Any], part: str, *names: str) -> None:
    fields[part] = {name: fields.pop(name) for name in names}
