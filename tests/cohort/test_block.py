"""Hiding calls and dropping samples cover every field, in a source's genotypes and in a block alike."""

from dataclasses import dataclass, field, fields, replace

import numpy as np
import pytest
from simulated import block_of

from charf.cohort.block import Block
from charf.cohort.markers import Cohort
from charf.cohort.source import HiddenSource, MatrixSource
from charf.engine.predict import predict_span
from charf.methods.mode import Mode


class WithEverything(MatrixSource):
    """Phase and likelihoods that give each call away."""

    def read(self, start, stop):
        calls, dosage = super().read(start, stop), self.dosage[start:stop]
        likelihood = np.where(np.arange(3) == dosage[..., None], 0, 50).astype(np.uint8)
        reads = np.stack([2 - dosage, dosage], axis=2).astype(np.uint8) * 8
        return replace(calls, phased=dosage >= 0, phase_set=dosage + np.int32(1), likelihood=likelihood, reads=reads)


def arrays(calls):
    return {one.name: value for one in fields(calls) if isinstance(value := getattr(calls, one.name), np.ndarray)}


@pytest.fixture
def twins():
    """Two cohorts that differ at every call of a mask, and the mask."""
    rng = np.random.default_rng(0)
    dosage, hidden = rng.integers(3, size=(40, 12)), rng.random((40, 12)) < 0.3
    return WithEverything(dosage), WithEverything(np.where(hidden, (dosage + 1) % 3, dosage)), hidden


def test_no_field_tells_what_a_hidden_call_was(twins):
    *sources, hidden = twins
    blocks = [block_of(source) for source in sources]
    assert all(not np.array_equal(values, arrays(blocks[1])[name]) for name, values in arrays(blocks[0]).items())
    assert set(arrays(blocks[0])) == {"dosage", "phase", "phase_set", "likelihood", "reads"}
    views = [block_of(HiddenSource(source, lambda calls, rng: hidden, [0])) for source in sources]
    for other in [blocks[1].hide(hidden), *views]:
        np.testing.assert_equal(arrays(other), arrays(blocks[0].hide(hidden)))
    assert np.array_equal(views[0].dosage[~hidden], blocks[0].dosage[~hidden])


def test_a_new_field_must_say_how_it_is_hidden(twins):
    @dataclass(frozen=True)
    class WithDepth(Block):
        depth: np.ndarray = field(default_factory=lambda: np.ones((40, 12)))

    with pytest.raises(KeyError):
        WithDepth(**vars(block_of(twins[0]))).hide(twins[2])


def test_all_the_markers_of_a_variant_are_hidden_with_any(twins):
    block = block_of(twins[0])
    block = replace(block, sites=replace(block.sites, variant=np.arange(40) // 4))
    hidden = np.outer(np.arange(40) == 6, np.arange(12) == 1)
    assert np.argwhere(block.hide(hidden).dosage < 0).tolist() == [[4, 1], [5, 1], [6, 1], [7, 1]]


def test_dropping_samples_covers_every_field(twins):
    block = block_of(twins[0])
    some = block.take_samples(np.array([2, 5, 1]))
    np.testing.assert_equal(arrays(some), {name: values[:, [2, 5, 1]] for name, values in arrays(block).items()})
    assert len(some.samples.ploidy) == 3


def test_known_phase_names_the_haplotype_with_the_allele(twins):
    block = block_of(twins[0])
    assert np.array_equal(block.phase, block.dosage == 1)  # a matrix's heterozygotes are spelt 1|0


def test_the_engine_multiplies_a_prediction_by_the_calls_likelihood():
    class WithOneRead(MatrixSource):
        def read(self, start, stop):
            likelihood = np.zeros((2, 101, 3), np.uint8)
            likelihood[0, 0] = 20, 3, 0
            return replace(super().read(start, stop), likelihood=likelihood)

    cohort = Cohort(WithOneRead(np.array([[-1] + [0] * 80 + [1] * 15 + [2] * 5, [0] * 101])))
    expected = np.array([80 * 0.01, 15 * 0.5, 5])
    assert predict_span(cohort, Mode(), cohort.spans[0]).probability == pytest.approx(
        expected / expected.sum(), abs=0.03
    )
