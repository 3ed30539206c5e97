"""Planning, starting, watching and viewing the nodes."""
