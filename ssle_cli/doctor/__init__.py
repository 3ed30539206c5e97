"""`ssle doctor`: checks of the set-up, each with its fix."""
