"""The steps that bring the workers' older stored formats up to date. A released step never changes."""

from typing import Any

import msgspec
import numpy as np

from tickertide.operators.batch import NEWS_ID_MASK
from tickertide.operators.codec import array_fields, array_of
from tickertide.operators.market.seen_ids import SeenIds


def journal_1_to_2(batch: Any) -> Any:
    """It says which topics its rows came from, the ids of news are masked, and a text has an eleventh key."""
    model, partitions, stored, mentions, *others = batch
    rows = array_of(stored)
    rows["id"][(rows["source"] == 1) & (rows["id"] != 0)] ^= np.uint64(NEWS_ID_MASK)
    return [model, partitions, array_fields(rows), _with_eleven_keys(*mentions), *others, ("", "", "")]


def snapshot_1_to_2(snapshot: Any) -> Any:
    """Each part of the market has its own state, and the board is in the topics' format. Ids and keys are as above."""
    market = snapshot["market"]
    _group(market, "crowd", "baselines", "traffic", "silent")
    _add_masked(market["closed_ids"])
    for number, day in market["days"].items():
        for sample in (day["voices"], day["tweets"], day["pool"]):
            sample["rows"] = _with_eleven_keys(*sample["rows"])
        _group(day, "crowd", "counts", "newest", "voices", "authors", "traffic")
        _group(day, "opinions", "pool", "unreviewed", "shown")
        _group(day, "direction", "tweets", "candles")
        day["direction"]["day"] = number
        _add_masked(day["ids"])
    return snapshot | {"board": msgspec.json.encode(snapshot["board"])}


def _with_eleven_keys(description: str, shape: list[int], data: bytes) -> tuple[str, list[int], bytes]:
    """Of a stored array. The texts are gone, so the tenth key stands twice, which joins no more of them."""
    row = array_of((description, shape, data)).dtype
    fields: Any = row.fields
    voice, start = fields.get("voice", (row, 0))
    end = start + voice.fields["keys"][1] + 40
    rows = np.frombuffer(data, np.uint8).reshape(-1, row.itemsize)
    wider = np.hstack([rows[:, :end], rows[:, end - 4 :]])
    return description.replace("'keys', '<u4', (10,)", "'keys', '<u4', (11,)"), shape, wider.tobytes()


def _add_masked(seen: dict[str, Any]) -> None:
    """A stored id may be a tweet's or a news item's, so it is kept in both forms."""
    for name in ("newer", "older"):
        table, both = array_of(seen[name]), SeenIds()
        held = table[table != 0]
        both.add(np.concatenate([held, held ^ np.uint64(NEWS_ID_MASK)]))
        seen[name] = array_fields(both.newer)
    seen["count"] *= 2


def _group(fields: dict[str, Any], part: str, *names: str) -> None:
    fields[part] = {name: fields.pop(name) for name in names}
