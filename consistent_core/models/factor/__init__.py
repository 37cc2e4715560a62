"""Factor models fitted to the observed cells: ALS, FunkSVD and NMF."""
