"""Boundary and notch tracking, rectification, and the tracker node."""
