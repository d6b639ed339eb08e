"""Training many settings."""
