"""Training of the depth network on the simulator, and its export to ONNX."""
