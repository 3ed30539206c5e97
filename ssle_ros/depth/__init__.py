"""Depth from one rectified frame. Only `features`, `network` and `stage` import torch."""
