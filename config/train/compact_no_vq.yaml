# For the ablation: compact, with neither codebook.
network: {kind: phase, image_codes: 0, depth_codes: 0}
schedule: {epochs: 161, batch: 4}
