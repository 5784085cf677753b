"""The script that anyone would write: read a whole file, predict with LightGBM, and write the result.

Usage: obvious.py MODEL.txt CATALOG OUT
"""

import sys

import lightgbm
import numpy as np

model, catalog, out = sys.argv[1:]
if catalog.endswith(".fits"):
    from astropy.table import Table

    table = Table.read(catalog)
else:
    import pandas as pd

    table = pd.read_csv(catalog) if catalog.endswith(".csv") else pd.read_parquet(catalog)
magnitudes, errors = (np.column_stack([table[f"{kind}_{band}"] for band in "ugriz"]) for kind in ("mag", "mag_err"))
result = table[["id", "ra", "dec"]].copy()
features = np.hstack([magnitudes, -np.diff(magnitudes), np.log(errors.clip(1e-3, 10))])
result["z_phot"] = lightgbm.Booster(model_file=model).predict(features)
if out.endswith(".fits"):
    result.write(out, overwrite=True)
else:
    result.to_csv(out, index=False) if out.endswith(".csv") else result.to_parquet(out)
