# The paper's baseline, MaskNet + DepthNet. It gives no sizes; these are ours.
network: {kind: two_unets, widths: [16, 32, 64, 128, 256]}
schedule: {epochs: 161, batch: 4, optimiser: adam, learning_rate: 0.001, decay: cosine}
