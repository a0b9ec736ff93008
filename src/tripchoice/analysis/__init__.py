"""What a model says about travellers: its accuracy, their tastes, their response to change, and the report."""
