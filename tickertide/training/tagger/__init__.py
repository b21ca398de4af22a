"""Recipes for the full-size text models and the one-pass tagger."""
