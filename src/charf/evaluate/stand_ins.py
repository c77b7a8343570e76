"""A trial on one window of a panel. Some of its samples leave it and stand in for the targets, on their chips.

Some real targets are imputed beside them, and a few typed sites are hidden from both.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from charf.cohort.block import Block
from charf.cohort.likelihoods import LIKELIHOOD, sure_dosage
from charf.cohort.panel import Haplotypes, PanelWindow
from charf.cohort.spans import Span
from charf.engine.panel import Targets
from charf.evaluate.metrics import OUTCOME
from charf.genotypes import MISSING
from charf.hmm.panel import SURELY, impute_window
from charf.probability import brier, normalised
from charf.settings.stages import HEADLINE

TARGETS, TARGET_CALLS = (16, 64), 80_000  # in a trial: the fewest and the most, and about how many typed calls
UNPACKED_ALLELES = 50_000_000  # of the panel, at a time
UNTYPED, TYPED = 0, 1  # kinds of calls: at a site that no target has, and gaps or calls in doubt at the others
CALL = np.dtype([*OUTCOME.descr, ("kind", np.int8), ("trial", np.int32)])
CHECKED = np.dtype([("target", np.int32), ("calls", float), ("wrong", float), ("expected", float)])


@dataclass(frozen=True)
class Plan:
    number: int
    span: Span
    stand_ins: np.ndarray  # samples of the panel
    markers: int  # about how many to score
    weight: float  # for how many such windows it stands
    seed: int

    def __len__(self) -> int:
        return len(self.span)


class Result(NamedTuple):
    outcomes: np.ndarray  # a CALL for each of the stand-ins' scored calls
    promise: np.ndarray  # kinds x 2: the targets' imputed calls, and the errors that their GP expects
    checked: np.ndarray  # CHECKED: the hidden sites of each sample, whose `target` is -1 for a stand-in


@dataclass(frozen=True)
class PanelTrial:
    plan: Plan
    block: Block  # the stand-ins, then the targets, as methods get them
    window: PanelWindow  # without the stand-ins, and with a sample of its untyped markers
    targets: np.ndarray
    scored: np.ndarray  # markers of `window`
    truth: np.ndarray  # the stand-ins' dosages there
    stands_for: float  # so many markers each
    hidden: np.ndarray  # markers of `block`
    withheld: np.ndarray  # the likelihood of each dosage there, for all samples

    @classmethod
    def of(cls, plan: Plan, cohort: Targets) -> Self:
        span, rng, count = plan.span, np.random.default_rng([plan.seed, plan.number]), len(plan.stand_ins)
        block = cohort.window_block(span)
        whole = cohort.window(span, block.sites.variant, cohort.alleles_of(block))[0]
        core, shared = np.arange(whole.core.start, whole.core.stop), whole.typed >= 0
        scored = np.sort(rng.choice(core, min(plan.markers, len(core)), replace=False))
        kept = np.union1d(scored, whole.typed[shared])
        window, alleles = _without(whole, kept, plan.stand_ins)

        evidence = np.count_nonzero((block.dosage != MISSING) | block.in_doubt(), axis=0)
        partners = _like_all(evidence, count, rng)
        targets = np.unique(_like_all(evidence, int(np.clip(TARGET_CALLS // len(span), *TARGETS)), rng))
        block = block.take_samples(np.append(partners, targets))
        alleles[:, 1::2] = np.where(block.samples.ploidy[:count] == 1, alleles[:, ::2], alleles[:, 1::2])
        truth = (alleles[:, ::2] + alleles[:, 1::2]).astype(np.int8)
        _stand_in(block, truth[window.typed], shared, rng)

        variants = np.unique(block.sites.variant[block.core][shared[block.core]])
        chosen = rng.choice(variants, int(HEADLINE.rate * len(variants)), replace=False)
        is_hidden = np.isin(block.sites.variant, chosen)
        hidden = np.flatnonzero(is_hidden & shared)
        withheld = block.evidence(hidden)
        block = block.hide(np.broadcast_to(is_hidden[:, None], block.dosage.shape))

        # A panel has no site that only its targets vary at, unless it was drawn from a larger cohort.
        rows, constant = np.searchsorted(kept, scored), whole.haplotypes.minor_count[scored] == 0
        lost = rng.permutation(rows[(window.haplotypes.minor_count[rows] == 0) & ~constant])
        rows = np.setdiff1d(rows, np.append(lost[np.count_nonzero(constant) :], window.typed[hidden]))
        return cls(plan, block, window, targets, rows, truth[rows], len(core) / max(1, len(scored)), hidden, withheld)

    @property
    def typed_row(self) -> np.ndarray:
        """For each marker of the window, that of the block, or -1."""
        rows = np.full(len(self.window.position) + 1, -1)
        rows[self.window.typed] = np.arange(len(self.window.typed))
        return rows[:-1]

    def run(self) -> Result:
        imputed, rows = impute_window(self.block, self.window, self.plan.seed), self.typed_row[self.scored]
        missing = self.block.dosage == MISSING
        typed = np.ones((*missing.shape, 3), np.float32)
        typed[missing] = imputed.probability
        first, second, both = imputed.alleles(self.scored[rows < 0]).transpose(2, 0, 1) / np.float32(SURELY)
        probability = typed[rows]
        probability[rows < 0] = np.dstack([1 - first - second + both, first + second - 2 * both, both]).clip(0)
        if self.block.likelihood is not None:
            probability[rows >= 0] *= LIKELIHOOD[self.block.likelihood[rows[rows >= 0]]]
        probability, count = normalised(probability), len(self.plan.stand_ins)

        asked = self._asked()[:, count:]
        sums = asked.sum(axis=1), ((1 - probability[:, count:].max(axis=2)) * asked).sum(axis=1)
        weight = self.stands_for * self.plan.weight / len(self.targets)
        promise = np.column_stack([np.bincount(rows >= 0, values * weight, 2) for values in sums])
        return Result(self.score(probability[:, :count]), promise, self._check(typed[self.hidden]))

    def score(self, probability: np.ndarray) -> np.ndarray:
        """`probability` is scored markers x stand-ins x dosages."""
        asked = self._asked()[:, : len(self.plan.stand_ins)]
        (row, sample), probability, true = np.nonzero(asked), probability[asked], self.truth[asked]
        haplotypes, best, marker = self.window.haplotypes, probability.argmax(axis=1), self.scored[row]
        calls = np.zeros(len(row), CALL)
        calls["variant"], calls["sample"] = self.window.variant[marker], self.plan.stand_ins[sample]
        calls["site_frequency"] = haplotypes.alt_count[marker] / haplotypes.count
        calls["true_share"], calls["dosage_share"] = true / 2, probability @ [0, 0.5, 1]
        calls["expected_error"], calls["brier"] = 1 - probability.max(axis=1), brier(probability, true)
        calls["wrong"], calls["non_reference"] = best != true, (best > 0) | (true > 0)
        calls["kind"], calls["trial"] = self.typed_row[marker] >= 0, self.plan.number
        calls["weight"] = self.stands_for * self.plan.weight
        return calls

    def _asked(self) -> np.ndarray:
        """Scored markers x samples: the calls that come from the panel."""
        rows = self.typed_row[self.scored]
        return (self.block.dosage[rows] == MISSING) | (rows < 0)[:, None]

    def _check(self, probability: np.ndarray) -> np.ndarray:
        """A hidden call that its reads leave in doubt is wrong by its probability of being so."""
        told, best = np.ptp(self.withheld, axis=2) > 0, probability.argmax(axis=2)[..., None]
        checked = np.zeros(told.shape[1], CHECKED)
        checked["target"], checked["calls"] = np.append([-1] * len(self.plan.stand_ins), self.targets), told.sum(axis=0)
        for name, belief in (("expected", probability), ("wrong", normalised(probability * self.withheld))):
            checked[name] = ((1 - np.take_along_axis(belief, best, axis=2)[..., 0]) * told).sum(axis=0)
        return checked


def _without(window: PanelWindow, markers: np.ndarray, samples: np.ndarray) -> tuple[PanelWindow, np.ndarray]:
    """The window at some of its markers and without these samples, and their alleles, markers x haplotypes."""
    leaving = np.add.outer(2 * samples, [0, 1]).ravel()
    staying, parts, alleles = np.setdiff1d(np.arange(window.haplotypes.count), leaving), [], []
    for some in np.array_split(markers, len(markers) * window.haplotypes.count // UNPACKED_ALLELES + 1):
        dense = window.haplotypes.take(some).dense()
        parts.append(Haplotypes.of(dense.take(staying, axis=1)))
        alleles.append(dense[:, leaving])
    return replace(
        window,
        haplotypes=Haplotypes.concatenate(parts),
        variant=window.variant[markers],
        position=window.position[markers],
        centimorgans=None if window.centimorgans is None else window.centimorgans[markers],
        core=slice(*np.searchsorted(markers, [window.core.start, window.core.stop]).tolist()),
        typed=np.where(window.typed < 0, -1, np.searchsorted(markers, window.typed)),
    ), np.concatenate(alleles)


def _like_all(evidence: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Samples at even steps from the sparsest to the densest, so each chip has its share. None is without calls."""
    order = np.lexsort((rng.random(len(evidence)), evidence))[-np.count_nonzero(evidence) :]
    return order[((np.arange(count) + rng.random()) * len(order) / count).astype(int)]


def _stand_in(block: Block, truth: np.ndarray, shared: np.ndarray, rng: np.random.Generator) -> None:
    """Give the block's first samples these dosages, unphased. They keep their gaps, and the depth of their reads."""
    columns = np.s_[:, : truth.shape[1]]
    certain, otherwise = (block.dosage[columns] != MISSING) & shared[:, None], np.full_like(truth, MISSING)
    if block.phase is not None:
        block.phase[columns] = 0
    if block.likelihood is not None and block.reads is not None and block.read_model:
        certain &= sure_dosage(block.likelihood[columns]) == MISSING  # the others owe it to their reads
        depth, error = block.reads[columns].sum(axis=2, dtype=np.int64) * shared[:, None], block.read_model.noise.error
        own = rng.binomial(depth, error + (1 - 2 * error) * truth / 2)
        block.reads[columns] = np.dstack([depth - own, own])
        block.likelihood[columns] = block.read_model.penalties(block.reads[columns])
        otherwise = sure_dosage(block.likelihood[columns])
    block.dosage[columns] = np.where(certain, truth, otherwise)
