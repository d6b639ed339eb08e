"""Gymnasium environments. Gymnasium itself is imported only when one is converted."""
