"""Decide which samples of several files are one individual, and give each individual one name."""

from collections import Counter

from charf.errors import CharfError
from charf.io.formats.vcf.header import FAM_KEY, Header
from charf.progress import log

_UNKNOWN = ("0", "-9", "NA", ".")

Individual = tuple[str, str]  # the family, which may be empty, and the name within it


def rename_samples(headers: list[Header]) -> None:
    """Rewrite each header's samples and .fam rows. PLINK knows an individual by family and name, the others by name."""
    rows = [
        {name: row.split() for name, row in header.fam_rows().items() if len(row.split()) == 6} for header in headers
    ]
    files = _find_families(
        [_individuals(header.samples, of_file) for header, of_file in zip(headers, rows, strict=True)], rows
    )
    names: dict[Individual, str] = {}
    fam: dict[Individual, list[str]] = {}
    for header, of_file, individuals in zip(headers, rows, files, strict=True):
        for sample, individual in zip(header.samples, individuals, strict=True):
            names.setdefault(individual, sample)
            if row := of_file.get(sample):
                row = [*(individual if individual[0] else row[:2]), *row[2:]]
                earlier = fam.get(individual, row)
                fam[individual] = [
                    new if old in _UNKNOWN and new not in _UNKNOWN else old
                    for old, new in zip(earlier, row, strict=True)
                ]
    uses = Counter(names.values())
    names = {who: "_".join(who) if uses[name] > 1 and who[0] else name for who, name in names.items()}
    for name, count in Counter(names.values()).most_common(1):
        if count > 1:
            raise CharfError(f"samples of different files would both be named {name!r}; rename one in its .fam file")
    if shared := [name for name, count in uses.items() if count > 1]:
        log.info("Names that several families use, such as %r, now start with the family: %d", shared[0], len(shared))
    for header, individuals in zip(headers, files, strict=True):
        header.samples = [names[who] for who in individuals]
        header.lines = [line for line in header.lines if not line.startswith(f"##{FAM_KEY}=")]
        header.lines += [f"##{FAM_KEY}={names[who]} {' '.join(fam[who])}" for who in individuals if who in fam]


def _individuals(samples: list[str], rows: dict[str, list[str]]) -> list[Individual]:
    pairs = [rows.get(sample, ["0", sample])[:2] for sample in samples]
    plain = [("" if family in (name, *_UNKNOWN) else family, name) for family, name in pairs]
    uses = Counter(plain)
    return [who if uses[who] == 1 else ("", sample) for who, sample in zip(plain, samples, strict=True)]


def _find_families(files: list[list[Individual]], rows: list[dict[str, list[str]]]) -> list[list[Individual]]:
    """A sample without a family is the one individual whose name it has, as IID or FID_IID, unless a file has both."""
    files_of: dict[Individual, set[int]] = {}
    for number, file in enumerate(files):
        for who in file:
            files_of.setdefault(who, set()).add(number)
    known_as: dict[str, set[Individual]] = {}
    for family, name, *_ in (row for of_file in rows for row in of_file.values()):
        who = (family, name) if (family, name) in files_of else ("", name)
        for alias in [f"{family}_{name}", *[name] * bool(who[0])] if who in files_of else []:
            known_as.setdefault(alias, set()).add(who)
    same: dict[Individual, Individual] = {}
    unclear = []
    for who in sorted((who for who in files_of if not who[0]), key=lambda who: -len(who[1])):  # FID_IID before IID
        candidates = list(known_as.get(who[1], ()))
        if len(candidates) > 1:
            unclear.append(who[1])
        elif candidates and files_of[who].isdisjoint(files_of[candidates[0]]):
            same[who] = candidates[0]
            files_of[candidates[0]] |= files_of[who]
    if unclear:
        log.warning(
            "Samples without a family whose names several families use, such as %r, stay samples of their own: %d."
            " Name them FID_IID to join them",
            unclear[0],
            len(unclear),
        )
    # 0_NAME may have been found to be NAME, and that to be of a family.
    return [[same.get(nearer := same.get(who, who), nearer) for who in file] for file in files]
