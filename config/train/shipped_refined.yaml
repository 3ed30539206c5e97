# The second run behind the shipped weights, on fresh rigs. Give it the first with --start-from.
simulated_rigs: 6000
first_rig_seed: 7000
schedule: {steps: 10000, learning_rate: 0.002, seed: 1}
