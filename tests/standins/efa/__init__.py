"""A stand-in for libefa and its device, and made-up nodes that have it."""
