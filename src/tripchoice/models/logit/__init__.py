"""The logit family, estimated by exact Newton steps on ragged sets."""
