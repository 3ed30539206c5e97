"""Each command and its options. They load their work only when they run, so help is instant."""
