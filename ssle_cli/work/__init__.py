"""What the commands do with their inputs, and what they tell the user."""
