"""Lens descriptors: keeping them, passing them on, averaging them and recognising them."""
