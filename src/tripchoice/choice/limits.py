"""Limits that tables of sessions and raw logs share. This module is light: it imports nothing."""

LONGEST_JOURNEY_MINUTES = 7 * 1_440
"""Of one direction, with its layovers."""
