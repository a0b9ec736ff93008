"""Neural choice models. They need the `networks` extra; Lightning loads only for training."""
