"""`ssle bench`: time and memory through each interface, and beside the peers."""
