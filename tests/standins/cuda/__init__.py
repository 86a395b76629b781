"""A stand-in for libcuda, and made-up GPUs."""
