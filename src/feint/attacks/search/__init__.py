"""The standard suites' attacks: one search over rows and wiring, steered in three ways."""
