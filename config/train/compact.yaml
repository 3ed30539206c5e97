# The shipped network, trained from nothing on your sets.
network: {kind: phase}
schedule: {epochs: 161, batch: 4}
