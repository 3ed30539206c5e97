"""Scoring depth methods against a set, as the SSLE paper does."""
