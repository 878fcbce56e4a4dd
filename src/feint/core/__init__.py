"""Small types that import nothing else of feint."""
