"""Proofs that no legal edit changes an answer, for networks whose structure is understood."""
