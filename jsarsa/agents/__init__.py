"""Agents, and the targets and credit rules that they are built from."""
