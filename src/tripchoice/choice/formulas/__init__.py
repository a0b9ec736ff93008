"""Formulas in Wilkinson notation, parsed into terms."""
