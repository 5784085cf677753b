"""Trains networks: arrays in, arrays out."""
