"""The recipe for SLOT's embedder and predictor."""
