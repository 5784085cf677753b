"""The main job on the catalogues in CUBANZ_DATA, judged by the independent scorer there."""

import json
import subprocess
import sys

import pytest

# The best rms, NMAD and CDE loss of LightGBM, an MLP committee, GPz and FlexZBoost.
BEST_PEER = {"stripe82": (0.0427, 0.0191, -11.9), "boss": (0.0591, 0.0191, -9.9), "dc2": (0.1237, 0.0194, -7.1)}


@pytest.mark.parametrize(("name", "method"), [*((name, "cubanz") for name in BEST_PEER), ("stripe82", "zebra")])
def test_scores_agree_with_the_scorer_and_beat_the_peers(data, run, name, method):
    train, test = (data / f"catalogues/{name}_{part}.fits" for part in ("train", "test"))
    filters = ["--filters", "sdss"] if method == "zebra" else []
    run("train", train, "-o", "m.cubanz", "--method", method, *filters)
    run("predict", "m.cubanz", test, "-o", "o.fits", "--pdf", "p.hdf5")
    theirs = json.loads(subprocess.check_output([sys.executable, data / "score.py", test, "o.fits", "p.hdf5"]))
    ours = json.loads(run("evaluate", "m.cubanz", test, "--json").stdout)
    assert {key: ours[key] for key in theirs} == pytest.approx(
        theirs, rel=3e-3, abs=5e-4 if method == "cubanz" else 1e-3
    )
    limits = BEST_PEER[name] if method == "cubanz" else (0.070, 0.028, -7)
    assert all(theirs[key] < limit for key, limit in zip(("rms", "nmad", "cde_loss"), limits, strict=True))
    assert 0.64 < theirs["coverage68"] < 0.72
