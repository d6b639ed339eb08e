"""Logged episodes: reading them, playing them back, and telling what they show."""
