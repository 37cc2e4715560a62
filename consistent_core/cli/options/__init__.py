"""Groups of options that commands share. Nothing here imports NumPy or Numba."""
