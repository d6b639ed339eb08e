"""Loops, and the drivers that run them at scale."""
