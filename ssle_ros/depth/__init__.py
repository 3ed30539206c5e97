"""Depth from one rectified frame. `estimator` is the way in."""
