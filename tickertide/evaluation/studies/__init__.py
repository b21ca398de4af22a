"""The `evaluate` commands. They may train baselines, so they stand above the recipes."""
