"""The network, in both of its sizes."""
