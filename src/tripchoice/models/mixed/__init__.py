"""The parts of the mixed logit: its tastes, draws, simulated likelihood and scoring."""
