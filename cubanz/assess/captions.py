"""The captions of the reports' figures, by the figure's name, and the notes that define the scores."""

from .metrics import FEWEST, MAD_TO_SIGMA, OUTLIER

NMAD = f"NMAD is {MAD_TO_SIGMA} times the median absolute deviation of Δz / (1 + z_spec), where Δz = z_phot − z_spec."
OUTLIERS = f"An outlier has |Δz| > {OUTLIER} (1 + z_spec)."
CDE_LOSS = "The CDE loss is the mean of ∫p(z)² dz − 2 p(z_spec); lower is better."
PIT = "A galaxy's PIT is the probability that its p(z) puts below z_spec."
FRAME = "A curve far from the others may leave the frame."
APART = "Within a bin, the methods' points are set a little apart."
DENSITY = (
    "The photometric redshift z_phot against the spectroscopic one, z_spec. Colour gives the galaxies in a cell. "
    f"{NMAD} {OUTLIERS} It lies outside the dashed lines, or has no estimate. "
    "An estimate beyond the frame is drawn at its top."
)
RETRAINED = (
    f"{NMAD} {OUTLIERS} {CDE_LOSS} The last panel is the share of z_spec within the central 68% of p(z). "
    f"Bars are 1σ, from a bootstrap of the test galaxies. {FRAME}"
)
POINT_SCORES = (
    "rms and bias are the root mean square and the mean of z_mean − z_spec, where z_mean is the mean of p(z). "
    f"σ_z is the root mean square of Δz. {NMAD} {OUTLIERS} Errors are 1σ, from a bootstrap."
)
PDF_SCORES = (
    f"Scores of the whole p(z). {CDE_LOSS} CRPS is the integrated square of the cumulative p(z) less a step at "
    f"z_spec; lower is better. {PIT} PIT KS is the Kolmogorov–Smirnov distance of the PIT from uniform. "
    "The last two are the shares of z_spec that the central intervals hold."
)
CAPTIONS = {
    "samples": "The spectroscopic redshifts z_spec, and the galaxies' places on the sky where those are given.",
    "scatter": f"{DENSITY} All panels share one colour scale.",
    "overview": f"Left: {DENSITY} Middle: {PIT} Grey is the 1σ scatter of a flat histogram. Right: four p(z).",
    "binned": (
        "Scatter and bias of Δz = z_phot − z_spec. In bins of z_spec: σ_z is the root mean square of Δz, σ_68 is the "
        "|Δz| that 68% of galaxies are within, σ_z2 is the standard deviation of z_phot, and the bias is the mean Δz. "
        "In bins of z_phot: σ_z3 is the standard deviation of z_spec, and the bias is again the mean Δz. "
        f"Bars are 1σ, from a bootstrap. A bin needs {FEWEST} galaxies. {APART} {FRAME}"
    ),
    "magnitude": (
        f"Scatter and outliers against magnitude, among galaxies with an estimate. {NMAD} {OUTLIERS} "
        f"Bars are 1σ: from a bootstrap for NMAD, and Wilson's interval for the share. {APART} {FRAME}"
    ),
    "pairs": (
        "Histograms of the z_phot of the method in each panel's title, less that of each other method for the same "
        "galaxy. Shading is the Poisson error."
    ),
    "calibration": (
        f"{PIT} Left: its histogram, with the 1σ scatter of a flat one in grey. Right: its quantiles against uniform "
        "ones. An honest p(z) has a flat PIT. So has one that ignores the photometry: read this beside the CDE loss."
    ),
    "stacked": (
        "Left: the mean of the galaxies' p(z), over the histogram of z_spec in grey with its Poisson errors. Right: "
        "in bins of z_phot, the mean redshift of the stacked p(z) less the mean z_spec, with its standard error."
    ),
    "sky": (
        "The mean Δz in each HEALPix pixel, less that of galaxies of like redshift, magnitude and colour, in three "
        "redshift shells. Grey has too few galaxies."
    ),
    "trends": "Histograms of Δz in quarters of each column, whose ranges the legend gives. Bars are Poisson errors.",
    "matched": "Histograms of z_phot for the catalogue's galaxies that pass some cluster's test, and for the others.",
    "redshifts": (
        "Histograms of z_phot, and of any spectra's redshifts, scaled to the rows that pass the cut. "
        "A histogram of z_phot is narrower than the true n(z), which the command nz estimates."
    ),
    "coverage": (
        "The share of the spectra and of the catalogue (the target) in each bin of magnitude or colour, and the part "
        "of the catalogue that needs spectra."
    ),
    "maps": (
        "The density of objects, the mean z_phot of those that pass the cut, and the share that do not. Grey has too "
        "few rows, and a pixel that the survey only partly covers has a low density. A pattern that follows the "
        "survey's tiles or the dust points to the photometry."
    ),
}
