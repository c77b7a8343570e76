"""Run the blend's base models on the missing calls of a block, and turn their predictions into stacking features."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from charf.cohort.block import Block, Sites
from charf.cohort.frequencies import Frequencies
from charf.cohort.likelihoods import LIKELIHOOD
from charf.cohort.spans import Layout
from charf.cores import spread, tiles
from charf.hmm import clusters, model
from charf.hmm.clusters import Fits
from charf.hmm.sparse import Sweeps
from charf.kernels.hmm.alleles import CERTAIN
from charf.kernels.hmm.haploid import SUMMARIES
from charf.methods.blend import forest
from charf.methods.common import ridge
from charf.methods.common.folds import in_folds
from charf.methods.common.ld import Partners, best_partners, co_inheritance, strongest_partners
from charf.methods.common.marker_order import as_one_contig, draw_order
from charf.methods.mode import genotype_frequencies
from charf.probability import normalised

FLOOR = np.float32(1e-4)
LOG_SCALE = 4  # brings log probabilities to the size of the other features
FOREST = 1  # its place among the base models
HET_REACHES = (4, 16, 64)  # markers to each side
FOREST_FOLDS = 3
REFILLS, TAPERED_REFILLS = 2, 10  # of the gaps by ridge regression, where there are no haplotypes


@dataclass(frozen=True)
class BaseModels:
    """Which are run, and how hard each works."""

    layout: Layout  # how the markers are taken to lie
    rounds: tuple[model.Rounds, Sweeps] | None  # for dense and for sparse samples; None skips the haplotypes
    trees: int  # per marker, on genotypes
    haplotype_trees: int
    ridges: tuple[ridge.Window, ...]  # the first refills the gaps, where there are no haplotypes
    reads: bool = False  # whether a call's own evidence is among the features
    clusters: Fits | None = None
    pooling: Fits | None = None
    orders: int = 0  # linkage maps that are drawn for the haplotypes; without any, the markers keep their order

    @property
    def copying(self) -> int:
        """Which feature is the log probability from the haplotypes."""
        return FOREST + bool(self.trees) + len(self.ridges)

    def prior(self) -> np.ndarray:
        """The stacker's weights before it has seen a call, in the order of `BasePredictions.features`."""
        weights = [0.3] + [2.0] * bool(self.trees) + [0.3] * len(self.ridges)
        if self.rounds:
            weights += [2.0] * (4 + bool(self.rounds[0].wide)) + [4.0] * bool(self.pooling) + [1.0]
        if self.clusters:
            weights += [1.5 * sum(weights)] * 2
        return LOG_SCALE * np.array(weights) / sum(weights)


class BasePredictions:
    """Of the targets, in the order of `np.nonzero(targets)`."""

    def __init__(
        self,
        block: Block,
        targets: np.ndarray,
        sparse: np.ndarray,
        models: BaseModels,
        rng: np.random.Generator,
        hidden: np.ndarray | None = None,
    ) -> None:
        """Calls that were `hidden` for training do not count in missing rates, which also tell of a poor assay."""
        self.block, self.targets, self.models = block, targets, models
        dosage, ploidy, missing = block.dosage, block.ploidy, block.dosage < 0
        self.guess, self.estimates = dosage, ridge.Estimates(dosage, ploidy)
        if block.likelihood is None:
            self.frequencies = genotype_frequencies(dosage, ploidy)
        else:
            self._guess_from_reads(missing, rng)
        typed = self.guess[:, ~sparse] if sparse.any() else self.guess
        self.linkage = co_inheritance(typed) if models.orders or models.layout is Layout.UNMAPPED else None
        partners, flank = self._find_partners(typed)
        self.forest = partial(forest.predict, partners=partners, flank=flank, rng=rng)
        if models.rounds:
            self.phased = self._phase(sparse, rng)
            self.haplotype_forest = self._predict_haplotype_forest(sparse, rng)
            if block.likelihood is not None and not models.clusters:
                total, both = self.phased.summaries[self.phased.rows, 0].T
                self._estimate(
                    missing, _genotype_probabilities(total, both, self.phased.inbred[np.nonzero(missing)[1]]).T, missing
                )
        self.forests = [self._predict_forest(rng)] if models.trees else []

        self.ridges = self._predict_ridges(missing)
        self.flat = np.flatnonzero(targets)
        if models.rounds:
            self.summary_rows = self.phased.rows[targets[missing]]
            # For sparse samples a ridge only repeats the haplotypes, and more so the more of them there are.
            for prediction in self.ridges:
                prediction[np.broadcast_to(sparse, targets.shape)[targets]] = 1
        missing &= ~block.in_doubt()
        if hidden is not None:
            missing &= ~hidden
        self.marker_missing = missing.mean(axis=1, dtype=np.float32, where=~sparse)
        self.sample_missing = missing.mean(axis=0, dtype=np.float32)
        self.het_counts = np.zeros((len(dosage) + 1, dosage.shape[1]), np.uint8)  # wraps round, as do its differences
        np.cumsum((self.guess > 0) & (self.guess < ploidy), axis=0, dtype=np.uint8, out=self.het_counts[1:])

    def _guess_from_reads(self, missing: np.ndarray, rng: np.random.Generator) -> None:
        """Forests and a first phase need calls, so `guess` gets the likeliest dosage wherever there is evidence."""
        block, self.site = self.block, Frequencies.of(self.block)
        self.frequencies = self.site.genotypes
        self.guess = self.estimates.dosage = block.dosage.copy()
        if self.models.clusters:
            self.clusters = clusters.predict(block, self.site, self.models.clusters, rng)
            self._estimate(missing, self.clusters.transpose(1, 0, 2, 3)[:, :, 1][missing], missing)
            return
        in_doubt, prior = block.in_doubt(), self.frequencies.repeat(np.count_nonzero(missing, axis=1), axis=0)
        self._estimate(missing, prior, in_doubt)
        for _ in range(0 if self.models.rounds else REFILLS):
            predicted = ridge.predict(self.estimates, missing, self.models.ridges[0])
            self._estimate(missing, ridge.prior(predicted, self.frequencies, missing), in_doubt)

    def _estimate(self, missing: np.ndarray, prior: np.ndarray, guessed: np.ndarray) -> None:
        """From a prior of the `missing` calls, renew the ridges' estimates, and the guess of some."""
        posterior = normalised((np.maximum(prior, 0) + FLOOR) * LIKELIHOOD.take(self.block.likelihood_of(missing)))
        self.estimates.fill(missing, posterior @ np.arange(self.block.ploidy + 1, dtype=np.float32))
        self.guess[guessed] = posterior.argmax(axis=1)[guessed[missing]]

    def _phase(self, sparse: np.ndarray, rng: np.random.Generator) -> model.Phased:
        block, models, markers = self.block, self.models, np.arange(len(self.guess))
        is_mapped = models.layout is not Layout.UNMAPPED

        def along(order: np.ndarray | slice, sites: Sites) -> model.Phased:
            assert models.rounds
            likelihood = None if block.likelihood is None else block.likelihood[order]
            ordered = Block(block.span, sites, block.samples, 2, block.dosage[order], likelihood=likelihood)
            return model.phase(ordered, sparse, *models.rounds, rng, self.guess[order], models.pooling)

        if not (models.orders and self.linkage):
            is_joined = models.layout is Layout.CHROMOSOME and block.span.layout is Layout.SCAFFOLDS
            return along(slice(None), as_one_contig(block.sites, markers, True) if is_joined else block.sites)
        scaffold = block.sites.contig if is_mapped else block.sites.variant
        orders = (draw_order(self.linkage, scaffold, rng) for _ in range(models.orders))
        return model.average(
            ((along(order, as_one_contig(block.sites, order, is_mapped)), order) for order in orders), block.dosage < 0
        )

    def _find_partners(self, dosage: np.ndarray) -> tuple[Partners, int]:
        """The markers that a marker's trees may split on: its partners, and so many to each side."""
        if self.linkage and self.models.layout is Layout.UNMAPPED:
            return best_partners(self.linkage, len(dosage), 48), 0
        if self.models.layout is Layout.SCAFFOLDS:
            return strongest_partners(dosage, 100, near=4), 4
        flank = 32 if self.block.ploidy == 2 else 12
        return strongest_partners(dosage, 16, band=800, near=flank), flank

    def _predict_forest(self, rng: np.random.Generator) -> np.ndarray:
        def predict(fold: np.ndarray) -> np.ndarray:
            dosage, features = self.guess | -fold.view(np.int8), None if self.guess.min() < 0 else self.guess
            return self.forest(dosage, self.block.ploidy, fold, features=features, trees=self.models.trees)

        return in_folds(predict, replace(self.block, dosage=self.guess), self.targets, FOREST_FOLDS, rng)

    def _predict_haplotype_forest(self, sparse: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Targets x 2: each haplotype's allele probability, learnt from the called alleles whose phase is clear."""
        markers, samples = self.targets.shape
        features, labels = np.empty((2, markers, 2 * samples), np.int8)

        def lay_out(rows: slice) -> None:
            alleles = np.ascontiguousarray(self.phased.alleles[:, :, rows].reshape(2 * samples, -1).T)
            unclear = (alleles > CERTAIN // 5) & (alleles < CERTAIN - CERTAIN // 5)
            unlabelled = unclear | _doubled((self.guess[rows] < 0) | sparse)
            features[rows] = alleles > CERTAIN // 2
            labels[rows] = features[rows] | -unlabelled.view(np.int8)

        def predict(fold: np.ndarray) -> np.ndarray:
            wanted, trees = _doubled(fold), self.models.haplotype_trees
            ones = self.forest(labels | -wanted.view(np.int8), 1, wanted, features=features, trees=trees)
            return ones[:, 1].reshape(-1, 2).copy()

        spread(lay_out, tiles(markers, samples))
        return in_folds(predict, replace(self.block, dosage=self.guess), self.targets, FOREST_FOLDS, rng)

    def _predict_ridges(self, missing: np.ndarray) -> list[np.ndarray]:
        """Without reads, their gaps are filled by the haplotypes or, without those, by the first ridge itself."""
        estimates, models = self.estimates, self.models
        if self.block.likelihood is None and models.rounds:
            estimates.fill(missing, self.phased.summaries[self.phased.rows, 0, 0])
        elif self.block.likelihood is None:
            estimates.fill_with_means(self.frequencies)
            for _ in range(TAPERED_REFILLS if models.ridges[0].taper else REFILLS):
                estimates.fill(missing, ridge.predict(estimates, missing, models.ridges[0])[:, 0])
        return [ridge.predict(estimates, self.targets, shape) for shape in models.ridges]

    def samples(self, calls: np.ndarray) -> np.ndarray:
        return self.flat[calls] % self.targets.shape[1]

    def features(self, calls: np.ndarray) -> np.ndarray:
        """Genotypes x calls x features: each model's log probability, its probability, and what says which to trust."""
        marker, sample = np.divmod(self.flat[calls], self.targets.shape[1])
        copies = np.arange(self.block.ploidy + 1, dtype=np.float32)[:, None]
        het = (copies > 0) & (copies < self.block.ploidy)
        if self.block.likelihood is None:
            frequencies, own = self.frequencies[marker], np.zeros((len(marker), len(copies)), np.uint8)
        else:
            own = self.block.likelihood[marker, sample]
            frequencies = self.site.without_own(marker, own)
        probabilities = [frequencies.T, *(prediction[calls].T for prediction in self.forests)]
        context = [np.ones(1), het, self.marker_missing[marker], self.sample_missing[sample]]
        context += [
            self._het_share(marker, sample, reach) * np.where(het, 1, -1).astype(np.float32) for reach in HET_REACHES
        ]
        for prediction in (each[calls] for each in self.ridges):
            probabilities.append(ridge.around(prediction, self.block.ploidy))
            context += [np.abs(copies - prediction[:, 0]), np.sqrt(prediction[:, 1])]
        if self.models.rounds:
            means = list(self.phased.summaries[self.summary_rows[calls]].transpose(1, 2, 0))
            called_share = means.pop(SUMMARIES - 1)
            first, second = self.haplotype_forest[calls].T
            inbred = self.phased.inbred[sample]
            probabilities += [
                _genotype_probabilities(total, both, inbred)
                for total, both in (*means, (first + second, first * second))
            ]
            context += [*called_share, inbred, np.sqrt(self.phased.mismatch[marker]) * 4]
        if self.models.clusters:
            probabilities += list(self.clusters[sample, marker].transpose(1, 2, 0))
            context += [het * self.site.outbred[sample]]
        if self.models.reads:
            context += [np.log(LIKELIHOOD[own.T] + FLOOR) / LOG_SCALE, normalised(LIKELIHOOD[own]).T]
        columns = list(map(log_feature, probabilities))
        columns += probabilities + context
        features = np.empty((len(columns), len(copies), len(marker)), np.float32)
        for row, column in zip(features, columns, strict=True):
            row[:] = column
        return np.ascontiguousarray(features.transpose(1, 2, 0))

    def _het_share(self, marker: np.ndarray, sample: np.ndarray, reach: int) -> np.ndarray:
        """The square root of the share of the sample's other calls near the marker that are heterozygous."""
        first, last = np.maximum(marker - reach, 0), np.minimum(marker + reach + 1, len(self.targets))
        counts = self.het_counts
        near = counts[last, sample] - counts[marker + 1, sample] + counts[marker, sample] - counts[first, sample]
        return np.sqrt(near / np.float32(2 * reach))


def log_feature(probability: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(probability, 0) + FLOOR) / LOG_SCALE + 1


def _doubled(flags: np.ndarray) -> np.ndarray:
    """Each sample's flag twice, once for each haplotype."""
    return (flags * np.uint16(0x0101)).view(bool)


def _genotype_probabilities(total: np.ndarray, both: np.ndarray, inbred: np.ndarray) -> np.ndarray:
    """From the sum and the product of the haplotypes' probabilities. An inbred's two are nearly always the same."""
    het = (total - 2 * both) * np.where(inbred, np.float32(0.05), np.float32(1))
    return np.stack([1 - (total + het) / 2, het, (total - het) / 2])
