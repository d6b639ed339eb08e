"""Exact answers for finite environments, in float64."""
