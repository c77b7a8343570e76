"""Check a pedigree's links against the genotypes, and find those that it lacks."""

from dataclasses import dataclass

import numpy as np

from charf.cohort.duplicates import MOST_DISCORDANT
from charf.cohort.likelihoods import sure_dosage
from charf.cohort.markers import Cohort
from charf.cohort.pedigree import UNKNOWN, Pedigree, linking, renumbered
from charf.cohort.spans import SHORT_CONTIG, Layout
from charf.family.links.given import DIRECT, Verdicts
from charf.family.links.pairs import Pairs
from charf.family.links.search import MANY, SOME, find_parents
from charf.family.links.sex import assign_columns, mend_columns, sex_chromosomes, sexes
from charf.family.links.survey import Survey
from charf.family.links.trios import DEFAULT_ERROR, Judge, trios_of
from charf.genotypes import MISSING


@dataclass(frozen=True)
class Links:
    """But for `pedigree`, individuals are numbered as in the source."""

    pedigree: Pedigree  # to impute with: with the F1 of each cross, and without ancestors that link nothing
    given: np.ndarray  # samples x 2, with the columns mended
    parents: np.ndarray  # the same, after dropping and finding
    doubt: np.ndarray  # samples x 2: the log likelihood ratio against each given link
    kind: np.ndarray  # per sample: DIRECT, or SELFED or DOUBLED from the F1 of its parents

    @property
    def dropped(self) -> np.ndarray:
        return (self.given != UNKNOWN) & (self.parents != self.given)

    @property
    def found(self) -> np.ndarray:
        """Those that replace a dropped one too."""
        return (self.parents != UNKNOWN) & (self.parents != self.given)

    def line(self) -> str:
        given, dropped, found = (np.count_nonzero(mask) for mask in (self.given != UNKNOWN, self.dropped, self.found))
        return f"Links to parents: {given:,} given, {dropped:,} of them dropped, and {found:,} found"


def check_links(cohort: Cohort, seed: int) -> Links:
    given, count = np.array(cohort.source.parents, np.int64), cohort.sample_count
    sexed = sex_chromosomes(cohort)
    chromosomes = _chromosome_count(cohort, list(sexed))
    is_listed = (given[:count] != UNKNOWN).any(axis=1)
    if not is_listed.any() and chromosomes < SOME:
        return Links(Pedigree.of(given), given, given, np.zeros((count, 2)), np.full(count, DIRECT))

    survey = Survey.of(cohort, list(sexed), np.random.default_rng(seed))
    checked = np.flatnonzero(((given[:count] != UNKNOWN) & (given[:count] < count)).any(axis=1))
    judge, sex = Judge.learnt(survey, trios_of(checked, *given[checked].T)), sexes(cohort, sexed)
    given = mend_columns(given, sex)
    verdicts = Verdicts.of(judge, given, chromosomes >= MANY)
    kept = given.copy()
    kept[:count][verdicts.doubt > judge.decisive] = UNKNOWN

    seeking = (kept[:count] == UNKNOWN).any(axis=1) & (verdicts.kind == DIRECT) & ~verdicts.alone
    seeking &= (chromosomes >= SOME) | (kept != given)[:count].any(axis=1)
    parents = find_parents(judge, kept, np.flatnonzero(seeking), chromosomes) if seeking.any() else kept
    parents = assign_columns(parents, given, sex)

    whole, doubled = verdicts.with_crosses(parents)
    needed = linking(whole, count, np.ones(len(whole), bool))
    pedigree = Pedigree(renumbered(whole, needed), doubled[needed])
    return Links(pedigree, given[:count], parents[:count], verdicts.doubt, verdicts.kind)


def find_duplicates(cohort: Cohort, seed: int) -> tuple[np.ndarray, ...]:
    """Samples, an earlier one that each repeats, and the certain calls at which the two were compared, and differ."""
    sexed = list(sex_chromosomes(cohort))
    survey = Survey.of(cohort, sexed, np.random.default_rng(seed))
    pairs = Pairs.duplicates(Judge(survey, DEFAULT_ERROR[survey.has_doubt]), np.arange(cohort.sample_count))
    both = np.unique(np.sort(np.column_stack([pairs.sample, pairs.relative]))[:, ::-1], axis=0)
    later, earlier = both[np.unique(both[:, 0], return_index=True)[1]].T
    own, other = (sure_dosage(survey.penalties[some].swapaxes(1, 2)) for some in (later, earlier))
    compared = (own != MISSING) & (other != MISSING)
    calls, discordant = compared.sum(axis=1), (compared & (own != other)).sum(axis=1)
    # In a taxon with little diversity all are alike, and in one region many sibs or lines are.
    heterozygous = (compared & (own % survey.ploidy > 0)).sum(axis=1)
    kept = discordant <= 1 + np.maximum(MOST_DISCORDANT * calls / 3, 5 * MOST_DISCORDANT * heterozygous)
    kept &= _chromosome_count(cohort, sexed) >= SOME or kept.sum() <= max(2, cohort.sample_count / 20)
    return later[kept], earlier[kept], calls[kept], discordant[kept]


def _chromosome_count(cohort: Cohort, left_out: list[int]) -> float:
    """As many of equal size as the autosomes are worth. Unmapped markers lie all over the genome."""
    contig = cohort.source.variant_contig
    sizes = np.bincount(contig, minlength=len(cohort.source.contigs)).astype(float)
    sizes[left_out] = 0
    unmapped = list(
        {
            one
            for span in cohort.spans
            if span.layout is Layout.UNMAPPED
            for one in np.unique(contig[span.start : span.stop])
        }
    )
    return float(
        sizes.sum() ** 2 / (np.square(np.delete(sizes, unmapped)).sum() + SHORT_CONTIG * sizes[unmapped].sum() + 1)
    )
