"""The `ssle` command."""
