"""Geometry, the rig file, frame sources and ROS plumbing that every package shares."""
