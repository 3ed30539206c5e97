"""Where the scope sits on the arm, from views of a board that stands still."""
