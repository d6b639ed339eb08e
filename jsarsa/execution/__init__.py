"""Running loops at scale: on cores, devices and hosts, with curves and checkpoints."""
