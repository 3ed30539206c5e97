"""Calibrating the projector from stripes on boards. `calibrate.calibrate_rig` is the way in."""
