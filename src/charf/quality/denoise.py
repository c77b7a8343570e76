"""List the observed calls that are probably genotyping errors.

Every call is put in doubt by an error rate, and goes the way of a call from reads: the method predicts it from all
the others, in one pass.
"""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from charf import results
from charf.cohort.block import Block
from charf.cohort.likelihoods import LIKELIHOOD, PER_PHRED
from charf.cohort.markers import Cohort, Markers
from charf.cohort.reads.model import ReadModel
from charf.cohort.reads.tally import inbreeding_of
from charf.cohort.source import Genotypes
from charf.cohort.spans import Span
from charf.engine.costs import call_weight
from charf.engine.executors import map_blocks
from charf.engine.predict import predict_span
from charf.genotypes import MISSING
from charf.io.calls.final import write_corrections
from charf.io.fills import Fills
from charf.io.result_tables import site_columns, write_facts, write_table
from charf.io.store import Store
from charf.methods import MethodSettings, fit
from charf.methods.common import ridge
from charf.methods.interface import Model, Prediction, WeighsReads
from charf.methods.mode import genotype_frequencies
from charf.quality.discordance import Discordance, examine

# Of each other dosage, while the method runs. The list goes by the rates of errors that are then found.
ERROR_PENALTY, SUSPECT_PENALTY = 26 * PER_PHRED, 14 * PER_PHRED
SUSPECT = 0.15  # the probability of a call by a regression on its neighbours
RIDGE = ridge.Window(64, 0.2)
HIGHEST_PROBABILITY = 0.02  # of a listed call
LEAST_ERROR_PROBABILITY = 0.4  # a list gains most from calls down to about half of its precision


class _SureCalls(Cohort):
    """Calls that their own reads leave in doubt are called afresh anyway, and count as missing here."""

    def encode(self, span: Span, genotypes: Genotypes) -> tuple[Block, Markers]:
        block, markers = super().encode(span, genotypes)
        return replace(block, likelihood=None, reads=None, read_model=None), markers


class _DoubtedCalls(_SureCalls):
    """A wrong call that was trusted would lead the method to other wrong ones, so suspect calls are trusted less."""

    def encode(self, span: Span, genotypes: Genotypes) -> tuple[Block, Markers]:
        block, markers = super().encode(span, genotypes)
        dosage, known = block.dosage, block.dosage != MISSING
        frequencies, estimates = genotype_frequencies(dosage, block.ploidy), ridge.Estimates(dosage, block.ploidy)
        estimates.fill_with_means(frequencies)
        regressed = ridge.prior(ridge.predict(estimates, known, RIDGE), frequencies, known)
        penalty = np.zeros(dosage.shape, np.uint8)
        penalty[known] = np.where(
            regressed[np.arange(len(regressed)), dosage[known]] < SUSPECT, SUSPECT_PENALTY, ERROR_PENALTY
        )
        likelihood = penalty[..., None] * (dosage[..., None] != np.arange(block.ploidy + 1, dtype=np.int8))
        reads = np.zeros((*dosage.shape, 2), np.uint8)
        model = ReadModel.learn(reads[:, :1], replace(self.library, inbreeding=inbreeding_of(frequencies)))
        blank = np.full_like(dosage, MISSING)
        return replace(block, dosage=blank, likelihood=likelihood, reads=reads, read_model=model), markers


@dataclass(frozen=True)
class _WithoutOwnCall(WeighsReads):
    """Divides by the likelihood that the engine multiplies by."""

    model: Model

    @property
    def halo(self) -> int:
        return self.model.halo

    def predict(self, block: Block, targets: np.ndarray) -> Prediction:
        prior = self.model.predict(block, targets).probability
        return Prediction(prior / LIKELIHOOD.take(block.likelihood_of(targets)))


def _examine(sure: _SureCalls, doubted: _DoubtedCalls, model: Model, span: Span) -> Discordance:
    truth, allele_count = sure.source.read(span.start, span.stop), sure.source.allele_count
    block, markers = sure.encode(span, truth)
    judged = truth.known & truth.fillable & (block.dosage[markers.first[:-1]] != MISSING)
    return examine(predict_span(doubted, _WithoutOwnCall(model), span).among(judged, span.start), truth, allele_count)


def _likely_errors(found: Discordance) -> np.ndarray:
    likely = found.error_probability() >= LEAST_ERROR_PROBABILITY
    return np.flatnonzero(likely & (found.observed_probability() <= HIGHEST_PROBABILITY))


def denoise(store: Store, settings: MethodSettings, folder: Path) -> int:
    """Write the suspect calls, and the corrections that `charf export` can apply. Returns their number."""
    sure = _SureCalls(store)
    task = partial(_examine, sure, _DoubtedCalls(store), fit(sure, settings))
    found = Discordance.joined(
        map_blocks(task, sure.spans, store.sample_count * call_weight(True), "Judging observed calls")
    )
    listed = _likely_errors(found)
    suspects = found.discordant.take(listed)

    (folder / results.DENOISE_FACTS).unlink(missing_ok=True)
    write_corrections(suspects, store, folder / results.CORRECTIONS)
    table = _describe(store, suspects, found.genotype[listed])
    write_table(table | {"error_probability": found.error_probability()[listed]}, folder / results.SUSPECT_CALLS)
    facts = {"suspect_calls": len(listed), "observed_calls": sum(store.ploidy_counts.values())}
    write_facts(facts, store, folder / results.DENOISE_FACTS)
    return len(listed)


def _describe(store: Store, suspects: Fills, genotype: np.ndarray) -> dict[str, np.ndarray]:
    observed, likely = np.empty((2, len(suspects)), object)
    likely_probability = np.empty(len(suspects))
    for calls, genotypes, probability in suspects.by_shape(store.allele_count):
        names = np.array(["/".join(map(str, alleles)) for alleles in genotypes])
        observed[calls], likely[calls] = names[genotype[calls]], names[probability.argmax(axis=1)]
        likely_probability[calls] = probability.max(axis=1)
    return site_columns(store, suspects.variant) | {
        "sample": np.array(store.samples, object)[suspects.sample],
        "observed": observed,
        "likely": likely,
        "observed_probability": suspects.probability[suspects.offset[:-1] + genotype],
        "likely_probability": likely_probability,
    }
