"""The hotel recommenders, which register themselves."""
