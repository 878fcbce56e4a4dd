"""Markov chain Monte Carlo, for networks that are too wide for exact sums."""
