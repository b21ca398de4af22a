"""Users' files of posts, news and bars, read into the topics' records."""
