"""Shrunk effects for categories with many levels, such as hotels, flights and offices."""
