"""What a day's posts say about each stock, and how unusual that is."""
