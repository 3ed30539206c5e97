"""Where the scope is: its links, the arm, and their poses over time."""
