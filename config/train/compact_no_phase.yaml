# For the ablation: compact's sizes on the paper's path, from image straight to depth.
network: {kind: direct}
schedule: {epochs: 161, batch: 4}
