"""Adapters for suites of environments that are written in JAX."""
