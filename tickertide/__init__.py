"""A real-time stock signal engine."""
