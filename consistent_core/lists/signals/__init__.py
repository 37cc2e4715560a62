"""What the lists learn about items, and the features that this gives a user's candidates."""
