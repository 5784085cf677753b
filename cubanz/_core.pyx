"""The compiled core: every kernel, gathered into one module.

Kernels work on blocks of BLOCK galaxies. A "planes" array has shape (quantities, galaxies). A "tiles" array has shape
(blocks, quantities, BLOCK), with the last block padded. Callers check shapes; the loops run without the GIL.
"""

include "kernels/lanes.pxi"
include "kernels/photometry.pxi"
include "kernels/features.pxi"
include "kernels/coverage.pxi"
include "kernels/clusters.pxi"
include "kernels/sweep.pxi"
include "kernels/matmul.pxi"
include "kernels/dense.pxi"
include "kernels/experts.pxi"
include "kernels/regression.pxi"
include "kernels/training.pxi"
include "kernels/mixtures.pxi"
include "kernels/grids.pxi"
include "kernels/combinations.pxi"
include "kernels/fixed_redshift.pxi"
include "kernels/templates.pxi"
include "kernels/search.pxi"
