# The shipped weights, tuned on your sets. Simulated scenes take their turn with each set, since a
# phantom shows no smoke and nothing too near, and the network would forget to refuse those.
start_from: shipped
simulated_rigs: 1000
first_rig_seed: 20000
schedule: {steps: 2000, learning_rate: 0.0005}
