"""What the nodes share. `records` and `health` need no ROS."""
