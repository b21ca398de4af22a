"""Live sources of posts, news and bars, written to the input topics or to files."""
