"""The stateful stage: one deterministic machine that folds batches into signals."""
