"""The steps that bring the workers' older stored formats up to date. A released step never changes."""

from typing import Any

import msgspec


def journal_1_to_2(batch: Any) -> Any:
    """It says which topics its rows came from."""
    return [*batch, ("", "", "")]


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


def _group(fields: dict[str, Any], part: str, *names: str) -> None:
    fields[part] = {name: fields.pop(name) for name in names}
