"""The redshift distributions of tomographic bins."""
