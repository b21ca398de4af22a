"""Finds companies by their names and bare tickers, a whole batch of texts at once."""

TAGGED, NAMED = 1, 2  # how a post is known to concern a company: by its `symbols`, or by its text
