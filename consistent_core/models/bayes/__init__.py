"""`BayesianFactors`: the Gibbs sampler, its priors, fold-in and intervals."""
