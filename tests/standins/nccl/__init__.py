"""A stand-in for NCCL and RCCL."""
