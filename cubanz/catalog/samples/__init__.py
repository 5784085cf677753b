"""Catalogues held in memory, for training and scoring."""
