"""Calibrating a lens from images of a board. `calibrate.calibrate_lens` is the way in."""
