"""Tree models on XGBoost."""
