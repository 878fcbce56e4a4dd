"""Runs attacks, confirms what they find and builds the report."""
