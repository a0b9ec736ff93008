"""The best fares, where they settle when rivals respond, and which offers to show."""
