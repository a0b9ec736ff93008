"""A plain module for each DVC stage: read params.yaml, call the library, write the outputs."""
