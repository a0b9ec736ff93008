"""A model in production: drift, versions, promotion and recorded runs."""
