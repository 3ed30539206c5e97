"""The simulator, the depth model and its training, and the camera and depth nodes."""
