"""The Cython sources, the loader of their compiled builds, and the layout of their arrays."""
