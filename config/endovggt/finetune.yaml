# The shipped network, on your own recordings: give --data.
start_from: shipped
schedule: {epochs: 4, batch: 2, learning_rate: 0.0003}
