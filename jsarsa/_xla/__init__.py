"""All that depends on XLA, a device or a jax version. It affects speed, and never a result."""
