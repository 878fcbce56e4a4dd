"""From first-order rules and evidence to a ground network."""
