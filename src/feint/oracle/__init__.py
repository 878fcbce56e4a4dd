"""Answers batches of "what if this edit?" in the fastest way that is exact, and counts them."""
