"""p(z) as mixtures and on a grid, and the files of qp."""
