"""Writes each topic's JSON Schema from tickertide/records.py: python docs/schemas/generate.py"""

import json
from datetime import datetime
from pathlib import Path
from typing import Any, get_args

import msgspec

from tickertide import records

FOLDER = Path(__file__).parent
INPUTS = {"tweets": records.Tweet, "news": records.News, "bars": records.Bar}
OUTPUTS = {
    "annotations": records.Annotation,
    "signals": records.Signal,
    "opinions": records.Opinion,
    "rejects": records.Reject,
}


def schema(topic: str) -> dict[str, Any]:
    """An input topic also carries marks. An output always has all its fields."""
    kinds = [INPUTS[topic], records.Mark] if topic in INPUTS else [OUTPUTS[topic]]
    choices, definitions = msgspec.json.schema_components(kinds)
    for name, definition in definitions.items():
        for field in msgspec.structs.fields(getattr(records, name)):
            if datetime in (field.type, *get_args(field.type)):
                definition["properties"][field.name]["format"] = "date-time"
        if topic in OUTPUTS:
            definition["required"] = list(definition["properties"])
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"tickertide.{topic}",
        "description": "docs/topics.md defines the fields.",
        **({"anyOf": list(choices)} if topic in INPUTS else choices[0]),
        "$defs": definitions,
    }


def files() -> dict[Path, str]:
    return {
        FOLDER / f"{topic}.json": json.dumps(schema(topic), indent=1) + "\n" for topic in INPUTS | OUTPUTS
    }


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text)
