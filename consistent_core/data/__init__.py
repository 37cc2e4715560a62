"""Input, checked once: ids, row blocks, frames, ratings, splits, side graphs and result tables."""
