# The shipped network, from scratch.
simulated_sweeps: 3100
schedule: {steps: 4800, batch: 3, learning_rate: 0.0015}
