"""Times eazy-py on a JWST catalogue, and prints the figures as JSON. Run it with a Python that has eazy.

Its arguments are the catalogue and EAZY's folder. It writes its working files to the current folder.
"""

import json
import os
import sys
from pathlib import Path
from time import process_time

import numpy as np
from astropy.table import Table

# Each band's number in EAZY's filter file.
FILTERS = {
    "f435w": 233, "f606w": 236, "f814w": 239, "f090w": 363, "f115w": 364, "f150w": 365, "f200w": 366,
    "f277w": 375, "f356w": 376, "f410m": 383, "f444w": 377,
}  # fmt: skip
ROWS = 500  # a few seconds of fitting


def main(catalogue: str, folder: str) -> None:
    os.environ["EAZYCODE"] = folder
    import eazy.photoz

    given = Table.read(catalogue)[:ROWS]
    table = Table({"id": np.arange(len(given)), "z_spec": given["redshift"]})
    for band, number in FILTERS.items():
        table[f"F{number}"] = given[band].value
        table[f"E{number}"] = given[f"{band}_err"].value
    table.write("catalogue.fits", overwrite=True)
    Path("templates").symlink_to(Path(folder, "templates"))
    Path("translate").write_text("id id\n")
    np.savetxt("template_error", np.c_[np.geomspace(100, 1e6, 50), np.full(50, 0.1)])
    parameters = {
        "CATALOG_FILE": "catalogue.fits", "CATALOG_FORMAT": "fits", "FILTERS_RES": f"{folder}/FILTER.RES.latest",
        "TEMPLATES_FILE": "templates/fsps_full/tweak_fsps_QSF_12_v3.param", "TEMP_ERR_FILE": "template_error",
        "Z_MIN": 0.01, "Z_MAX": 14, "Z_STEP": 0.01, "PRIOR_ABZP": 23.9, "MW_EBV": 0, "APPLY_PRIOR": False,
        "PRIOR_FILTER": 375,
    }  # fmt: skip
    start = process_time()
    fitter = eazy.photoz.PhotoZ(translate_file="translate", params=parameters, load_prior=False, n_proc=-1)
    ready = process_time()
    fitter.fit_catalog(n_proc=0, prior=False, beta_prior=False)
    rate = len(table) / (process_time() - ready)
    print(json.dumps({"version": eazy.__version__, "set_up": round(ready - start, 1), "rate": round(rate, 1)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
