"""A simulated stripe laparoscope with exact truth, in torch."""
