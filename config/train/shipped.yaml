# The first of the two runs behind the shipped weights: the simulator alone, on random rigs.
network: {kind: phase}
simulated_rigs: 7000
schedule: {steps: 14000}
