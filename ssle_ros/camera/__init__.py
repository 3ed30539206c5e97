"""Where the camera node gets its frames: a GenICam camera, a recording, or the simulator."""
