"""The chance that a search is booked at all, for every family."""
