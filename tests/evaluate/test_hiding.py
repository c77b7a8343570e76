import numpy as np
import pytest
from simulated import biparental, hide, pedigree

from charf.cohort.markers import Cohort
from charf.cohort.spans import Layout, Span, sample_spans
from charf.engine.costs import plan_effort
from charf.evaluate.trials import Trial
from charf.settings.stages import HEADLINE, PATTERNS, Evaluation, Scenario

WHOLE = 10**9


def hidden_by(store, pattern, rate, seed=0):
    return Trial.plan(store, Scenario(pattern, rate), WHOLE, seed).source.reveal(0, store.variant_count)[1]


@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_pattern_hides_its_rate_of_the_known_calls_whatever_range_is_read(make_store, pattern):
    given = hide(pedigree(40, 80, 500), 0.1)
    hidden = Trial.plan(make_store(given), Scenario(pattern, 0.2), WHOLE, 0).source
    mask = hidden.reveal(0, 500)[1]
    assert (given[mask] >= 0).all()
    assert mask.sum() / (given >= 0).sum() == pytest.approx(0.2, abs=0.01)

    cohort = Cohort(hidden)
    assert np.array_equal(cohort.read(cohort.spans[0]).dosage, np.where(mask, -1, given))
    part = cohort.read(Span(101, 233, 0, 500, Layout.CHROMOSOME), halo=7)
    assert np.array_equal(part.dosage, np.where(mask, -1, given)[94:240])


def test_repeats_hide_other_calls(make_store):
    store = make_store(biparental(100, 200))
    first, second = hidden_by(store, "own", 0.1, 0), hidden_by(store, "own", 0.1, 1)
    assert (first & second).sum() / first.sum() == pytest.approx(0.1, abs=0.03)


def test_hidden_calls_keep_their_ploidy_and_half_calls_are_left_alone(make_store):
    store = make_store([["0", "1", "0/1", "./1", "1/1", "0/0"] * 10] * 20)
    hidden = Trial.plan(store, Scenario("mcar", 0.5), WHOLE, 0).source
    mask, genotypes = hidden.reveal(0, 20)[1], hidden.read(0, 20).alleles
    assert not mask[:, 3::6].any()
    assert {tuple(call) for call in genotypes[:, 0::6][mask[:, 0::6]]} == {(-1, -2)}
    assert {tuple(call) for call in genotypes[:, 2::6][mask[:, 2::6]]} == {(-1, -1)}


def test_no_site_loses_its_last_call(make_store):
    mask = hidden_by(make_store(biparental(3, 300)), "mcar", 0.9)
    assert mask.sum(axis=1).max() == 2


def test_heterozygotes_drop_out_four_times_as_often(make_store):
    truth = pedigree(40, 80, 500)
    mask = hidden_by(make_store(truth), "het-dropout", 0.1)
    assert mask[truth == 1].mean() / mask[truth != 1].mean() == pytest.approx(4, rel=0.1)


def test_a_sparse_chip_keeps_every_tenth_marker_of_some_samples(make_store):
    mask = hidden_by(make_store(biparental(100, 200)), "chip", 0.27)
    assert not mask[::10].any()
    assert sorted(mask.sum(axis=0)) == [0] * 70 + [180] * 30


def test_own_pattern_follows_the_sites_and_samples_that_have_gaps(make_store):
    rate = np.outer(np.tile([0.5, 2], 400), np.tile([0.02, 0.1], 150))
    given = hide(biparental(300, 800), rate)
    mask = hidden_by(make_store(given), *HEADLINE)
    for cells in (np.s_[1::2], np.s_[:, 1::2]):
        assert mask[cells].sum() / mask.sum() == pytest.approx((given < 0)[cells].sum() / (given < 0).sum(), abs=0.05)


def test_own_pattern_puts_well_typed_samples_on_the_cohorts_sparse_chip(make_store):
    given = biparental(200, 400)
    off_chip = np.arange(400) % 7 != 0
    given[np.ix_(off_chip, np.arange(80))] = -1
    mask = hidden_by(make_store(given), *HEADLINE)
    stand_ins = np.flatnonzero(mask.any(axis=0))
    assert 3 <= len(stand_ins) <= 12
    assert (mask[:, stand_ins] == off_chip[:, None]).all()


def test_a_large_cohort_is_sampled_all_along_its_genome():
    spans = [Span(start, start + 5000, 0, 10**6, Layout.CHROMOSOME) for start in range(0, 10**6, 5000)]
    repeats, calls = plan_effort(1000 * 10**6, HEADLINE.rate, Evaluation())
    chosen = sample_spans(spans, calls // 1000, 1000)
    assert repeats * sum(map(len, chosen)) < 0.05 * 10**6
    assert np.histogram([span.start for span in chosen], 5, (0, 10**6))[0].min() >= 2


def test_sampling_never_misses_the_contig_with_half_of_the_errors_and_its_weights_undo_that():
    spans = [Span(start, start + 300, start, start + 300, Layout.CHROMOSOME) for start in range(0, 12_000, 300)]
    errors = np.random.default_rng(0).random(12_000)
    errors[600:900] *= 40
    draws = [sample_spans(spans, 1200, 300, offset=(step + 0.5) / 100, expected_errors=errors) for step in range(100)]
    assert all(len(chosen) == 4 and spans[2] in chosen for chosen in draws)
    totals = [
        sum(errors[span.start : span.stop].sum() / probability for span, probability in chosen.items())
        for chosen in draws
    ]
    assert totals == pytest.approx([errors.sum()] * 100, rel=0.02)


@pytest.mark.parametrize(
    ("calls", "asked", "plan"),
    [
        (10**7, {}, (1, 800_000)),
        (2_000_000, {}, (1, 800_000)),
        (400_000, {}, (2, 400_000)),
        (2_000_000, {"repeats": 3, "calls": 10**6}, (3, 10**6)),
    ],
)
def test_no_more_is_imputed_than_is_enough_unless_asked(calls, asked, plan):
    assert plan_effort(calls, HEADLINE.rate, Evaluation(**asked), enough=800_000) == plan


def test_a_small_cohort_is_imputed_whole_and_repeatedly(make_store):
    store = make_store(biparental(50, 300))
    repeats, calls = plan_effort(50 * 300, HEADLINE.rate, Evaluation())
    assert repeats > 1
    assert list(Trial.plan(store, HEADLINE, calls, 0).spans) == Cohort(store).spans
