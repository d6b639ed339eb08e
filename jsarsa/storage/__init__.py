"""Stored work: its formats, and what tells one job or agent from another."""
