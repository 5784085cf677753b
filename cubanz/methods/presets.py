"""Named settings of the template engine. They follow published descriptions, and are not the original programs."""

from typing import ClassVar

from .templates import TemplateFitter


class HyperzCWW(TemplateFitter):
    method, EXTRAS = "hyperz-cww", ("z_lo_chi2", "z_hi_chi2")
    PRESET: ClassVar = {"templates": "cww", "marginalise": False}


class HyperzBC(TemplateFitter):
    method, EXTRAS = "hyperz-bc", ("z_lo_chi2", "z_hi_chi2")
    PRESET: ClassVar = {"templates": "bc03", "marginalise": False}


class SDSSLRG(TemplateFitter):
    method = "sdss-lrg"
    LEAST_Z_MAX = 1.0
    PRESET: ClassVar = {"templates": "lrg", "marginalise": False, "refine": True, "repair": 3}


class BPZ(TemplateFitter):
    method, EXTRAS = "bpz", ("z_ml", "z_lo90", "z_hi90")
    PRESET: ClassVar = {
        "templates": "cwwsb4", "interpolate": 2, "prior": "benitez", "smoothing": 0.03, "best": "peak",
        "zero_points": True, "learn_prior": True,
    }  # fmt: skip


class LePhare(TemplateFitter):
    method, EXTRAS = "lephare", ("prob",)
    PRESET: ClassVar = {"templates": "poggianti", "filter_cut": 0.01, "zero_points": True}


class Zebra(TemplateFitter):
    method = "zebra"
    LEAST_Z_MAX = 1.0
    PRESET: ClassVar = {
        "templates": "cwwsb4:3", "interpolate": 5, "interpolate_in_log": True, "madau": False,
        "prior": "self-consistent", "best": "peak", "repair": 3, "repair_bins": 2, "keep_originals": True,
        "learn_prior": True,
    }  # fmt: skip


class DeepField(TemplateFitter):
    method = "deep-field"
    LEAST_Z_MAX = 7.0
    PRESET: ClassVar = {
        "templates": "kcorrect", "combine": True, "log_grid": True, "template_error": 0.0075,
        "prior": "luminosity", "best": "peak", "refine": True, "zero_points": True, "learn_prior": True,
    }  # fmt: skip
