"""`train`, and what it returns."""
