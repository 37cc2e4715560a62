"""What all models share, and then a folder for each family."""
