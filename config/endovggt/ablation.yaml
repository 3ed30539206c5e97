# One run of `ssle endovggt ablate`, at a size for two CPU cores.
simulated_sweeps: 400
schedule: {steps: 150, batch: 2, learning_rate: 0.0015}
