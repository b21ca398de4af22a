"""A made-up market, for the demo and for tests."""
