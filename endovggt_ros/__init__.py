"""EndoVGGT: many frames into one cloud."""
