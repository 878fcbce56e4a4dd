"""Decisions and two-agent Stackelberg games."""
