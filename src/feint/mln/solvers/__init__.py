"""MAP states and marginals of a ground network."""
