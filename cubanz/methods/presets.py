"""Named settings of the template engine. They follow published descriptions, and are not the original programs."""

from typing import ClassVar

from .._util.settings import constructor
from ..templatefit.settings import TemplateSettings
from .templates import TemplateFitter


class HyperzCWW(TemplateFitter):
    """Least-χ² fits of the four spectra of Coleman, Wu & Weedman (1980).

    It follows HyperZ (Bolzonella et al. 2000) as Abdalla et al. (2011) ran it, and is not the original program.
    A band that is NaN is unobserved, and is left out of the fit.

    Examples
    --------
    >>> cubanz.create("hyperz-cww", learn=False).fit(train[:100], filters="sdss").bands
    ('u', 'g', 'r', 'i', 'z')
    """

    method = "hyperz-cww"
    EXTRAS = ("z_lo_chi2", "z_hi_chi2")
    PRESET: ClassVar = {"templates": "cww", "marginalise": False}

    __init__ = constructor(TemplateSettings, PRESET)


class HyperzBC(TemplateFitter):
    """Least-χ² fits of Bruzual & Charlot's spectra, which need ``pip install 'cubanz[bc03]'``.

    It follows HyperZ (Bolzonella et al. 2000) as Abdalla et al. (2011) ran it, and is not the original program.
    A band that is NaN is unobserved, and is left out of the fit.

    Examples
    --------
    >>> cubanz.create("hyperz-bc", templates="cww", learn=False).fit(train[:100], filters="sdss").bands
    ('u', 'g', 'r', 'i', 'z')
    """

    method = "hyperz-bc"
    EXTRAS = ("z_lo_chi2", "z_hi_chi2")
    PRESET: ClassVar = {"templates": "bc03", "marginalise": False}

    __init__ = constructor(TemplateSettings, PRESET)


class SDSSLRG(TemplateFitter):
    """Least-χ² fits of a luminous red galaxy's spectrum, repaired on the training set.

    It follows the SDSS template code as Abdalla et al. (2011) ran it, and is not the original program.
    A band that is NaN is unobserved, and is left out of the fit.

    Examples
    --------
    >>> cubanz.create("sdss-lrg", learn=False).fit(train[:100], filters="sdss").bands
    ('u', 'g', 'r', 'i', 'z')
    """

    method = "sdss-lrg"
    LEAST_Z_MAX = 1.0
    PRESET: ClassVar = {"templates": "lrg", "marginalise": False, "refine": True, "repair": 3}

    __init__ = constructor(TemplateSettings, PRESET)


class BPZ(TemplateFitter):
    """Bayesian template fits, with a prior on redshift and type at each magnitude.

    It follows BPZ (Benítez 2000) as Abdalla et al. (2011) ran it, and is not the original program.
    A band that is NaN is unobserved, and is left out of the fit.

    Examples
    --------
    >>> cubanz.create("bpz", learn=False).fit(train[:100], filters="sdss").bands
    ('u', 'g', 'r', 'i', 'z')
    """

    method = "bpz"
    EXTRAS = ("z_ml", "z_lo90", "z_hi90")
    PRESET: ClassVar = {
        "templates": "cwwsb4", "interpolate": 2, "prior": "benitez", "smoothing": 0.03, "best": "peak",
        "zero_points": True, "learn_prior": True,
    }  # fmt: skip

    __init__ = constructor(TemplateSettings, PRESET)


class LePhare(TemplateFitter):
    """Least-χ² fits of Poggianti's spectra, with zero points learnt from the training set.

    It follows Le PHARE (Ilbert et al. 2006) as Abdalla et al. (2011) ran it, and is not the original program.
    A band that is NaN is unobserved, and is left out of the fit.

    Examples
    --------
    >>> cubanz.create("lephare", learn=False).fit(train[:100], filters="sdss").bands
    ('u', 'g', 'r', 'i', 'z')
    """

    method = "lephare"
    EXTRAS = ("prob",)
    PRESET: ClassVar = {"templates": "poggianti", "filter_cut": 0.01, "zero_points": True}

    __init__ = constructor(TemplateSettings, PRESET)


class Zebra(TemplateFitter):
    """Bayesian fits of repaired templates, with a self-consistent prior.

    It follows ZEBRA (Feldmann et al. 2006) as Abdalla et al. (2011) ran it, and is not the original program.
    A band that is NaN is unobserved, and is left out of the fit.

    Examples
    --------
    >>> cubanz.create("zebra", learn=False).fit(train[:100], filters="sdss").bands
    ('u', 'g', 'r', 'i', 'z')
    """

    method = "zebra"
    LEAST_Z_MAX = 1.0
    PRESET: ClassVar = {
        "templates": "cwwsb4:3", "interpolate": 5, "interpolate_in_log": True, "madau": False,
        "prior": "self-consistent", "best": "peak", "repair": 3, "repair_bins": 2, "keep_originals": True,
        "learn_prior": True,
    }  # fmt: skip

    __init__ = constructor(TemplateSettings, PRESET)


class DeepField(TemplateFitter):
    """Fits of non-negative sums of templates, for many bands and high redshifts.

    It follows the recipe of EAZY (Brammer et al. 2008), and is not the original program. Its spectra and its prior
    are those of the simulated population.
    A band that is NaN is unobserved, and is left out of the fit.

    Examples
    --------
    >>> cubanz.create("deep-field", learn=False).fit(train[:100], filters="sdss").bands
    ('u', 'g', 'r', 'i', 'z')
    """

    method = "deep-field"
    FITS_POINT_SOURCES = True
    PRESET: ClassVar = {
        "templates": "population", "combine": True, "log_grid": True, "stride": 5, "inoue": True,
        "template_error": 0.0075, "prior": "population", "tails": 0.2,
        "best": "peak", "refine": True, "zero_points": True, "learn_prior": True,
    }  # fmt: skip

    __init__ = constructor(TemplateSettings, PRESET)
