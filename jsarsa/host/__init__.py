"""Stepping Python environments from inside a compiled loop."""
