"""The markers of a span, as methods see them.

A marker counts the copies of one allele: a biallelic variant is one marker and a variant with more alleles is one
marker per allele. Calls of another ploidy are scaled to the cohort's.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np

from charf.cohort.likelihoods import LIKELIHOOD, certain_likelihood, has_evidence, penalties
from charf.cohort.reads.model import ReadModel
from charf.cohort.spans import Span
from charf.genotypes import MISSING

BLANK = "blank"  # in the metadata of a field: what its values fall to where a call is hidden


@dataclass(frozen=True)
class Sites:
    """Per marker."""

    variant: np.ndarray  # its variant's index in the cohort
    contig: np.ndarray  # an index
    position: np.ndarray
    centimorgans: np.ndarray | None = None  # from a genetic map; NaN on a contig that it lacks

    def take(self, markers: np.ndarray) -> "Sites":
        return Sites(**{name: values[markers] for name, values in vars(self).items() if values is not None})


@dataclass(frozen=True)
class Samples:
    ploidy: np.ndarray  # of each one's own calls, in the middle of the span

    def take(self, samples: np.ndarray) -> "Samples":
        return Samples(self.ploidy[samples])


@dataclass(frozen=True)
class PerCall:
    """Every array field is rows x samples, and is hidden and subset with the others, so that none can leak a call."""

    def hide(self, calls: np.ndarray) -> Self:
        places = np.flatnonzero(calls)

        def blanked(values: np.ndarray, blank: int) -> np.ndarray:
            flat = values.reshape(calls.size, *values.shape[2:]).copy()
            flat[places] = np.minimum(flat[places], values.dtype.type(blank))
            return flat.reshape(values.shape)

        return self._changed(blanked)

    def take_samples(self, samples: np.ndarray) -> Self:
        others = {name: value.take(samples) for name, value in vars(self).items() if isinstance(value, Samples)}
        return self._changed(lambda values, _: values.take(samples, axis=1), **others)

    def _changed(self, change: Callable[[np.ndarray, int], np.ndarray], **others: Any) -> Self:
        arrays = [entry for entry in fields(self) if isinstance(getattr(self, entry.name), np.ndarray)]
        return replace(
            self, **{one.name: change(getattr(self, one.name), one.metadata[BLANK]) for one in arrays}, **others
        )


@dataclass(frozen=True)
class Block(PerCall):
    """A span and its halo."""

    span: Span
    sites: Sites
    samples: Samples
    ploidy: int  # at least 2
    dosage: np.ndarray = field(metadata={BLANK: MISSING})  # int8: 0 to the ploidy, or MISSING if absent or in doubt
    phase: np.ndarray | None = field(default=None, metadata={BLANK: 0})  # the haplotype, 1 or 2, of a lone copy
    likelihood: np.ndarray | None = field(default=None, metadata={BLANK: 0})  # a penalty for each dosage
    phase_set: np.ndarray | None = field(default=None, metadata={BLANK: 0})  # as in `Genotypes`
    reads: np.ndarray | None = field(default=None, metadata={BLANK: 0})  # uint8: of other alleles, and of its own
    read_model: ReadModel | None = None

    @property
    def core(self) -> slice:
        """The markers of the span itself."""
        start, stop = np.searchsorted(self.sites.variant, [self.span.start, self.span.stop])
        return slice(int(start), int(stop))

    def in_doubt(self) -> np.ndarray:
        """The calls that have evidence of their own, but not enough for a dosage."""
        if self.likelihood is None:
            return np.zeros(self.dosage.shape, bool)
        return (self.dosage == MISSING) & has_evidence(self.likelihood)

    def shallow(self) -> np.ndarray:
        """Those of them whose evidence is reads."""
        return self.in_doubt() & (self.reads is not None and has_evidence(self.reads))

    def likelihood_of(self, calls: np.ndarray) -> np.ndarray:
        """`likelihood[calls]` for a mask, but faster."""
        assert self.likelihood is not None
        return self.likelihood.reshape(calls.size, -1).compress(calls.ravel(), axis=0)

    def penalties(self, markers: slice | np.ndarray = slice(None)) -> np.ndarray:
        """`likelihood`, with the other dosages of a certain call ruled out."""
        dosage, certain = self.dosage[markers], penalties(certain_likelihood(self.ploidy))
        if self.likelihood is None:
            return certain.take(dosage, axis=0)
        return np.where((dosage == MISSING)[..., None], self.likelihood[markers], certain.take(dosage, axis=0))

    def evidence(self, markers: slice | np.ndarray = slice(None)) -> np.ndarray:
        """The likelihood of each dosage, with reads or without: 0 where a certain call rules it out."""
        dosage = self.dosage[markers]
        likelihood = certain_likelihood(self.ploidy).take(dosage, axis=0)
        if self.likelihood is not None:
            likelihood[dosage == MISSING] = LIKELIHOOD[self.likelihood[markers][dosage == MISSING]]
        return likelihood

    def whole_variants(self, calls: np.ndarray) -> np.ndarray:
        """A mask that has at each marker what `calls` has at the first of its variant."""
        return calls[np.searchsorted(self.sites.variant, self.sites.variant)]

    def any_marker(self, calls: np.ndarray) -> np.ndarray:
        """A mask that has at each marker whether `calls` has any of its variant."""
        firsts = np.flatnonzero(np.diff(self.sites.variant, prepend=-1))
        if len(firsts) == len(calls):
            return calls
        return np.logical_or.reduceat(calls, firsts).repeat(np.diff(firsts, append=len(calls)), axis=0)

    def hide(self, calls: np.ndarray) -> Self:
        """A call's other markers go with it, since one that stayed would give it away."""
        return super().hide(self.any_marker(calls))

    def without_misfits(self) -> Self:
        """Reads that fit no genotypes would mislead the markers around them."""
        if self.reads is None or not self.read_model or not self.read_model.misfit.any():
            return self
        return self.hide(self.read_model.misfit[:, None] & has_evidence(self.reads))

    def rng(self, seed: int, *purpose: int) -> np.random.Generator:
        """Random numbers that follow from the seed and the block's place alone."""
        return np.random.default_rng([seed, self.span.start, *purpose])
