"""From frames to keyframes, their poses and the map."""
