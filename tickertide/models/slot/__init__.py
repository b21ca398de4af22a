"""SLOT's tweet embedder and its predictor."""
