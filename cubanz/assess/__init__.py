"""Scores and figures, from plain columns and p(z). Nothing here knows a method."""
