# The paper's model: fine-tunes VGGT-1B, whose weights are for non-commercial use only. Give --data.
# It needs a large GPU, and fetches 5 GB unless `network: {backbone: FOLDER}` names a copy.
start_from: vggt
schedule: {epochs: 4, batch: 1, optimiser: adam, learning_rate: 0.00001, decay: cosine}
