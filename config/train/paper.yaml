# The SSLE paper's model and schedule: 256² in, a latent of 64×128×128, and four poolings.
# The paper gives no learning rate and no length for the pretraining; those two are ours.
network:
  kind: direct
  cell_width: 32
  widths: [64, 128, 256, 512, 1024]
  code_width: 64
  image_codes: 512
  depth_codes: 1024
pretraining: 0.25
schedule: {epochs: 161, batch: 4, optimiser: adam, learning_rate: 0.001, decay: cosine}
