"""From a block of targets to their filled and phased typed markers, and their alleles at the untyped ones."""

from dataclasses import dataclass

import numpy as np

from charf.cohort.block import Block
from charf.cohort.panel import PanelParents, PanelWindow
from charf.cohort.pedigree import UNKNOWN
from charf.cohort.phase import Phase
from charf.cores import spread
from charf.genotypes import MISSING
from charf.hmm.panel.donors import Copier, Donors
from charf.hmm.panel.model import BATCH, STAND_INS, PanelModel
from charf.hmm.panel.target import Evidence, Sampler
from charf.kernels.hmm.panel.copying import SURELY
from charf.probability import normalised

RANGE_ALLELES = 400_000_000  # of the panel
LEAST = np.float32(1e-6)  # probability of a dosage


@dataclass(frozen=True)
class ImputedWindow:
    # Float32, the block's missing calls in the order of `np.nonzero` x 3 dosages, with own evidence left out.
    probability: np.ndarray
    phase: Phase  # of the block's markers, margins included; `allele` is 1 throughout, for the caller to replace
    window: PanelWindow
    between: np.ndarray  # as in `Places`
    calibration: np.ndarray
    batches: tuple[Donors, ...]

    def alleles(self, markers: np.ndarray) -> np.ndarray:
        """Uint16, markers x samples x 3: the probability of ALT on the first haplotype, on the second, and on both.

        The third is more than the product in an inbred, and all are equal in a haploid. Haplotypes are in the order of
        `phase`. `markers` are rising markers of the core. Threads may call this at once.
        """
        out = np.empty((len(markers), self.phase.lead.shape[1], 3), np.uint16)
        size = max(64, RANGE_ALLELES // self.window.haplotypes.count)
        for start in range(0, len(markers), size):
            some = markers[start : start + size]
            copier = Copier(self.window.haplotypes.take(some), self.between[some], self.calibration)
            for index, batch in enumerate(self.batches):
                copier.copy(batch, out[start : start + size], index * BATCH)
        return out


def impute_window(block: Block, window: PanelWindow, seed: int, parents: PanelParents | None = None) -> ImputedWindow:
    """`block` is diploid, and counts the panel's alleles wherever `window.typed` names a marker."""
    targets = _Targets(block, window, seed, parents)
    batches = spread(targets.impute, range(0, block.dosage.shape[1], BATCH))
    het, lead = block.dosage == 1, targets.lead
    lead[het & (lead == 0)] = 1
    unlinked = np.zeros_like(het)
    unlinked[het.argmax(axis=0), np.arange(het.shape[1])] = het.any(axis=0)
    by_sample = targets.pairs, targets.switches, targets.sire_first
    phase = Phase(block.sites.variant, np.ones(len(lead), np.int64), lead, unlinked, *by_sample)
    model = targets.model
    return ImputedWindow(targets.probability, phase, window, model.places.between, model.calibration, tuple(batches))


class _Targets:
    """The results at the block's markers, which threads fill in by batches."""

    def __init__(self, block: Block, window: PanelWindow, seed: int, parents: PanelParents | None) -> None:
        self.parents = parents
        self.block, missing, samples = block, block.dosage == MISSING, block.dosage.shape[1]
        self.shared = np.argsort(window.typed, kind="stable")[np.count_nonzero(window.typed < 0) :]
        typed = window.typed[self.shared] if len(self.shared) else np.zeros(1, np.int64)  # which then nobody has
        self.model = PanelModel(window, typed, samples, block.rng(seed))
        self.flipped = self.model.typed.alt_is_major[: len(self.shared)]
        chips = ~missing[:, np.linspace(0, samples - 1, STAND_INS[0]).astype(int)][self.shared].T
        if len(self.shared) and np.count_nonzero(block.in_doubt()) < np.count_nonzero(~missing):
            self.model.calibrate(chips)

        self.gappy = np.flatnonzero(missing.any(axis=1)[self.shared])
        self.copier = self.model.copier(typed[self.gappy]) if len(self.gappy) else None
        by_batch = np.add.reduceat(missing, np.arange(0, samples, BATCH), axis=1, dtype=np.uint8)
        self.first_row = by_batch.cumsum(dtype=np.int64).reshape(by_batch.shape) - by_batch
        self.probability = np.empty((by_batch.sum(dtype=np.int64), 3), np.float32)
        self.lead = np.zeros(missing.shape, np.int8)
        self.pairs, self.switches = np.zeros(samples, np.int64), np.zeros(samples)
        self.sire_first = np.zeros(samples, np.int8)
        self.own = np.flatnonzero(window.typed < 0)
        self.own_frequencies = _frequencies(block, self.own)

    def impute(self, start: int) -> Donors:
        samples = range(self.lead.shape[1])[start : start + BATCH]
        part = self.block.take_samples(np.array(samples))
        likelihood = part.evidence(self.shared)
        likelihood[self.flipped] = likelihood[self.flipped, :, ::-1]
        targets = [self._evidence(part, index, likelihood[:, index].copy()) for index in range(len(samples))]
        batch, samplers = self.model.sample(list(map(self._with_parents, targets, samples)))
        prior, lead = np.zeros((*part.dosage.shape, 3), np.float32), np.zeros(part.dosage.shape, np.float32)
        prior[self.own] = self.own_frequencies[:, None]
        if self.copier:
            alleles = np.empty((len(self.gappy), len(samples), 3), np.uint16)
            self.copier.copy(batch, alleles, 0)
            first, second, both = alleles.transpose(2, 0, 1) / np.float32(SURELY)
            gappy = self.shared[self.gappy]
            prior[gappy] = np.dstack([1 - first - second + both, first + second - 2 * both, both])
            lead[gappy] = (first - second) / (first + second - 2 * both + LEAST)
        for index, sampler in enumerate(samplers):
            self.sire_first[samples[index]] = sampler.inherited.any()
            self._take_visited(sampler, samples[index], prior[:, index], lead[:, index])
        self.lead[:, samples.start : samples.stop] = np.sign(lead) * np.ceil(127 * np.minimum(1, np.abs(lead)))
        marker, column = np.nonzero(part.dosage == MISSING)
        rows = self.first_row[marker, start // BATCH] + np.arange(len(marker)) - np.searchsorted(marker, marker)
        self.probability[rows] = normalised(np.maximum(prior[marker, column], LEAST))
        return batch.around(self.model.places.between[self.model.window.core])

    def _evidence(self, part: Block, sample: int, likelihood: np.ndarray) -> Evidence:
        if not len(self.shared):
            return Evidence(
                np.ones((1, 3), np.float32), np.zeros(1, np.int8), np.zeros(1, bool), part.samples.ploidy[sample] == 1
            )
        dosage = part.dosage[self.shared, sample]
        order, linked = np.zeros(len(dosage), np.int8), np.ones(len(dosage), bool)
        if part.phase is not None:
            given = np.flatnonzero((part.phase[self.shared, sample] > 0) & (dosage == 1))
            order[given] = np.where((part.phase[self.shared[given], sample] == 1) != self.flipped[given], 1, -1)
            if part.phase_set is not None:
                linked[given[1:]] = np.diff(part.phase_set[self.shared[given], sample]) == 0
        # The ploidy is that of the window's middle, which a pseudoautosomal region at its end may not share.
        return Evidence(likelihood, order, linked, part.samples.ploidy[sample] == 1 and 1 not in dosage)

    def _with_parents(self, evidence: Evidence, sample: int) -> Evidence:
        if self.parents is None:
            return evidence
        sire, dam = self.parents.samples[sample].tolist()
        if evidence.haploid:  # it has its one haplotype from the parent that has two here
            pairs = self.model.states.sequences.reshape(-1, 2, len(self.model.states.keys))
            sire, dam = (one if (pairs[one, 0] != pairs[one, 1]).any() else UNKNOWN for one in (sire, dam))
        return evidence._replace(descent=((sire, dam), bool(self.parents.is_line[sample])))

    def _take_visited(self, sampler: Sampler, sample: int, prior: np.ndarray, lead: np.ndarray) -> None:
        """Where the sampler has drawn the alleles itself, it knows better than the anchors."""
        typed, dosages, leads, doubts = sampler.results()
        typed = typed[: len(self.shared)]
        marker, flipped = self.shared[typed], self.flipped[typed]
        prior[marker] = np.where(flipped[:, None], dosages[:, ::-1], dosages)
        lead[marker] = np.where(flipped, -leads, leads)
        switches = np.full(len(lead), 0.5)
        switches[marker] = doubts
        hets = np.flatnonzero(self.block.dosage[:, sample] == 1)[1:]
        hets = hets[(hets >= self.block.core.start) & (hets < self.block.core.stop)]
        self.pairs[sample], self.switches[sample] = len(hets), switches[hets].sum()


def _frequencies(block: Block, markers: np.ndarray) -> np.ndarray:
    """Of each dosage among the targets, at markers that the panel lacks."""
    likelihood, frequencies = block.evidence(markers), np.full((len(markers), 1, 3), 1 / 3, np.float32)
    for _ in range(1 if block.likelihood is None else 10):
        counts = (normalised(likelihood * frequencies) * (np.ptp(likelihood, axis=2, keepdims=True) > 0)).sum(axis=1)
        frequencies = normalised(counts + np.array([0.1, 0.2, 0.1], np.float32))[:, None]
    return frequencies[:, 0]
