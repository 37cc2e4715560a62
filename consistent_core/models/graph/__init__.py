"""Models that walk or filter a graph of users and items."""
