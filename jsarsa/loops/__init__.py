"""The one loop of acting and learning, and evaluation, as pure functions."""
