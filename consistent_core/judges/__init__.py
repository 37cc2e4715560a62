"""Fair scores for entries that different judges marked."""
