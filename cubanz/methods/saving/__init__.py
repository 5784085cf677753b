"""The model file, and the migrations of its older formats."""
