"""The logit family: likelihoods on ragged sets, and the one estimator that maximises them."""
