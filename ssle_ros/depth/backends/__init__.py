"""What runs the depth graph. A back end holds no logic of its own."""
