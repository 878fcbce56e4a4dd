"""Reading and writing the dialects of Alchemy, Tuffy, RockIt and pracmln."""
