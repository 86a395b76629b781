"""A stand-in verbs device that is described by data, and models of real machines on it."""
