"""Cautio beside its peers. Run `python -m benchmarks`, with names to run only some."""
