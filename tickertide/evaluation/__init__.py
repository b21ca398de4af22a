"""What prices did next, figures with intervals, and the report that shows them."""
