"""Check a pedigree's links against the genotypes, and find those that it lacks."""

from dataclasses import dataclass

import numpy as np

from charf.cohort.markers import Cohort
from charf.cohort.pedigree import UNKNOWN, Pedigree, linking, renumbered
from charf.cohort.spans import SHORT_CONTIG, Layout
from charf.family.links.given import DIRECT, Verdicts
from charf.family.links.search import MANY, SOME, find_parents
from charf.family.links.sex import assign_columns, mend_columns, sex_chromosomes, sexes
from charf.family.links.survey import Survey
from charf.family.links.trios import Judge, trios_of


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
