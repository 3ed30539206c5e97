"""Clips with true depth and poses, from the simulator and from public data sets."""
