"""SLOT: each stock's chance to rise, from prices and the day's tweets."""
