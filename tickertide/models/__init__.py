"""The networks, and the format of a model folder."""
