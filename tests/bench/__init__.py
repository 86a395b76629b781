"""Benchmarks. Every module here that defines run(bench) is one."""
