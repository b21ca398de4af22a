"""The day's few posts worth reading."""
