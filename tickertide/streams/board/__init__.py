"""What the live board shows, and how it is kept current."""
