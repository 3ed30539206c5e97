"""`ssle demo`."""
