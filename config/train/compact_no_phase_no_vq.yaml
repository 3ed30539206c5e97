# For the ablation: compact_no_phase, with neither codebook.
network: {kind: direct, image_codes: 0, depth_codes: 0}
schedule: {epochs: 161, batch: 4}
