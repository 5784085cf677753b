"""Several codes' redshifts for the same galaxies, and everything else that a report shows."""

from dataclasses import replace
from typing import Any

import numpy as np
from astropy.table import Table
from numpy.typing import ArrayLike

from .._util.atomic import PathName
from .._util.columns import as_column
from ..errors import CubanzError
from ..pdfs.base import NO_ESTIMATE_FLAG, Pdfs
from .binned import fractions
from .entries import SCORES, Entry, Position, StudyData, score_columns
from .metrics import ScoredGalaxies
from .sky import SkySection

__all__ = ["SCORES", "Entry", "Position", "SkySection", "Study"]

STACK_POINTS = 241  # four steps to each of the 60 bins of the true n(z)


class Study(StudyData):
    """A comparison of several codes' redshifts for the same galaxies.

    Start one with the true redshifts, and `add` each code's.

    Parameters
    ----------
    z_true : array_like
        The true redshifts. NaN or a masked value is an error.
    edges : array_like, optional
        The redshift bins of every table and figure. The default suits the sample.
    magnitude : array_like, optional
        For the figure of scatter against magnitude, which leaves out NaN.
    title : str, optional
        The report's title.
    groups : array_like, optional
        Rows with the same label are measurements of one galaxy, and are resampled together.

    Attributes
    ----------
    by_size, by_magnitude : astropy.table.Table or None
        From `compare`: each method's scores against the number of spectra, and against magnitude after training on
        the brighter ones. None where they were not measured.

    Examples
    --------
    >>> from cubanz.assess.study import Study
    >>> z = np.linspace(0.1, 0.9, 40)
    >>> study = Study(z)
    >>> entry = study.add("mine", z + 0.01)
    >>> len(study.entries)
    1
    """

    def add(
        self,
        name: str,
        z_phot: ArrayLike,
        z_mean: ArrayLike | None = None,
        pdfs: Pdfs | None = None,
        facts: dict[str, Any] | None = None,
        **columns: ArrayLike,
    ) -> Entry:
        """Add one code's redshifts.

        Parameters
        ----------
        name : str
            A name that no other entry has.
        z_phot : array_like
            One estimate for each galaxy. NaN or a masked value means no estimate, which counts as an outlier.
        z_mean : array_like, optional
            The means of p(z). The default is the means of `pdfs`, or else `z_phot`.
        pdfs : Pdfs, optional
            The p(z), for their scores and figures.
        facts : dict, optional
            `train_seconds` and `rows_per_second`, for the table of times.
        **columns : array_like
            `odds`, `flags` or `n_clusters`, for the tables of cuts. A NaN flag is read as no estimate.

        Returns
        -------
        Entry
            The code's redshifts and scores.

        Examples
        --------
        >>> from cubanz.assess.study import Study
        >>> z = np.linspace(0.1, 0.9, 40)
        >>> study = Study(z)
        >>> study.add("mine", np.where(z < 0.5, z, np.nan)).scores["no_estimate"]
        20
        """
        if any(entry.name == name for entry in self.entries):
            raise CubanzError(f"Two results are called {name}. Give each its own name.")
        galaxies = ScoredGalaxies.of(
            self.z_true, z_phot, pdfs.mean() if z_mean is None and pdfs is not None else z_mean, pdfs
        )
        stacked = None if pdfs is None else pdfs.stacked(np.linspace(0, self.cells[-1], STACK_POINTS))
        extras = {key: as_column(column, key, len(galaxies)) for key, column in columns.items()}
        if "flags" in extras:
            extras["flags"] = np.nan_to_num(extras["flags"], nan=NO_ESTIMATE_FLAG).astype(int)
        galaxies = replace(galaxies, groups=self._groups)
        entry = Entry(name=name, galaxies=galaxies, stacked=stacked, columns=extras, facts=facts or {})
        self.entries.append(entry)
        return entry

    def metrics(self) -> Table:
        """Tabulate every code's scores.

        Returns
        -------
        astropy.table.Table
            One row for each code: `method`, each score with its bootstrap error (such as `nmad` and `nmad_err`),
            `f0` to `f4`, and times. NaN is what a code does not give.

        Examples
        --------
        >>> from cubanz.assess.study import Study
        >>> z = np.linspace(0.1, 0.9, 40)
        >>> study = Study(z)
        >>> entry = study.add("mine", z + 0.01)
        >>> print(study.metrics()["bias"][0].round(3))
        0.01
        """
        rows = []
        for entry in self.entries:
            row: dict[str, Any] = {"method": entry.name} | score_columns(entry.scores, entry.bootstrap_deviations)
            row |= {
                f"f{k}": share for k, share in enumerate(fractions(self.z_true, entry.galaxies.z_phot, self.wide_edges))
            }
            row |= {name: entry.facts.get(name, np.nan) for name in ("train_seconds", "rows_per_second")}
            if any("target" in other.facts for other in self.entries):
                expected = entry.facts.get("target", {}).get("expected", {})
                row |= {f"target_{n}": expected.get(n, np.nan) for name in SCORES for n in (name, f"{name}_err")}
            rows.append(row)
        return Table(rows)

    def report(self, path: PathName) -> None:
        """Write the scores and figures as one page of HTML, and each figure also as a PDF.

        The page needs no other file. The PDFs of mine.html go in mine_figures/. A score that is NaN is a dash.

        Parameters
        ----------
        path : str or path-like
            The file to write. One that exists is replaced.

        Examples
        --------
        >>> from cubanz.assess.study import Study
        >>> z = np.linspace(0.1, 0.9, 40)
        >>> study = Study(z)
        >>> entry = study.add("mine", z + 0.01)
        >>> study.report("mine.html")
        """
        from .report import write_report  # matplotlib's figures are slow to import

        write_report(self, path)
