"""Training, scoring and ablating the network."""
