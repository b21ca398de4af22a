"""The one-pass tagger of sentiment and numerals, and the full-size models that teach it."""
