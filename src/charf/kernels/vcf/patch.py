"""Copy VCF lines, putting in new calls and the values that follow from them.

Each writer takes the place `to` in `out` at which it starts, and returns the place at which it ended.
"""

import numpy as np

from charf.genotypes import MISSING, PADDING
from charf.kernels.calling import DOUBTFUL, FILLED, RETAINED, Calls
from charf.kernels.jit import inner_kernel, kernel
from charf.kernels.vcf.lines import (
    ALLELES,
    BAR,
    CALLS,
    CHROM,
    COLON,
    COMMA,
    DOT,
    END,
    EQUALS,
    FORMAT,
    INFO,
    SEMICOLON,
    SLASH,
    TAB,
    ZERO,
)

NEWLINE = ord("\n")
_FINEST = 10**7  # no number has more decimals
# For each number of ten-thousandths: its four digits, and how long they are with the point but without trailing zeros.
_DIGITS = np.arange(10_000)[:, None] // [1000, 100, 10, 1] % 10
_DECIMALS = np.column_stack([ZERO + _DIGITS, ((_DIGITS > 0) * [2, 3, 4, 5]).max(axis=1)]).astype(np.uint8)

# The role of an entry of INFO.
AC, AN, AF, NS, MAF, R2, KEPT = range(7)
# A line's row of the plan. First whether INFO has r2, the number of fields before and after, their places in the new
# FORMAT or -1, and whether observed calls get them.
HAS_R2, OLD_FIELDS, NEW_FIELDS, GT, DS, GP, FLAG, PS, ALL_DS, ALL_GP = range(10)
# Then where these lie in `phrases`: a flag and the key of r2, if they are to be added to INFO; what is added to FORMAT;
# if all that the line has is GT, what is added to an observed 0/0, 0/1 and 1/1, which are equally long; and the role of
# each entry of INFO.
INFO_FLAG, R2_KEY, NEW_KEYS, TAILS, TAILS_END, ROLES_END = range(10, 16)


@kernel
def copy_text(out: np.ndarray, to: int, text: np.ndarray, start: int, stop: int) -> int:
    for step in range(stop - start):
        out[np.uint64(to + step)] = text[np.uint64(start + step)]
    return to + stop - start


@inner_kernel
def write_integer(out: np.ndarray, to: int, value: int | np.int64) -> int:
    if value < 10:
        out[to] = ZERO + value
        return to + 1
    stop, rest = to + 1, value
    while rest >= 10:
        stop, rest = stop + 1, rest // 10
    for at in range(stop - 1, to - 1, -1):
        out[at], value = ZERO + value % 10, value // 10
    return stop


@kernel
def write_decimal(out: np.ndarray, to: int, value: float, scale: float) -> int:
    """Round to a multiple of 1 / scale, without trailing zeros."""
    if not value >= 0:
        out[to] = DOT
        return to + 1
    units = np.int64(value * scale + 0.5) * np.int64(_FINEST / scale)
    to, rest = write_integer(out, to, units // _FINEST), units % _FINEST
    if rest:
        out[to], to = DOT, to + 1
    while rest:
        out[to], to, rest = ZERO + 10 * rest // _FINEST, to + 1, 10 * rest % _FINEST
    return to


@kernel
def _write_site(
    out: np.ndarray,
    to: int,
    text: np.ndarray,
    row: np.ndarray,
    plan: np.ndarray,
    phrases: np.ndarray,
    calls: Calls,
    line: int,
) -> int:
    counts, with_call, r2 = calls.allele_counts[line], calls.with_call[line], calls.r2[line]
    to = copy_text(out, to, text, row[CHROM], row[INFO])
    info, at, end, entry, alts = to, row[INFO], row[FORMAT] - 1, 0, row[ALLELES] - 1
    total = commonest = second = 0
    for count in counts:
        total, commonest, second = total + count, max(commonest, count), max(second, min(commonest, count))
    while at < end:
        start, value, commas = at, -1, 0
        while at < end and text[at] != SEMICOLON:
            value = at + 1 if value < 0 and text[at] == EQUALS else value
            commas += text[at] == COMMA
            at += 1
        role = phrases[plan[TAILS_END] + entry]
        per_alt = role in (AC, AF) or (role == MAF and commas > 0)
        single = role in (AN, NS, MAF) or (role == R2 and r2 >= 0)
        if value < 0 or not (alts > 0 if per_alt else single):
            to = copy_text(out, to, text, start, at)
        else:
            to = copy_text(out, to, text, start, value)
            for alt in range(1, (alts if per_alt else 1) + 1):
                count = counts[alt]
                if role in (AC, AN, NS):
                    to = write_integer(out, to, count if per_alt else total if role == AN else with_call)
                elif role == R2:
                    to = write_decimal(out, to, r2, 1e3)
                else:
                    count = count if role == AF else min(count, total - count) if per_alt else second
                    to = write_decimal(out, to, count / total, 1e7)
                out[to], to = COMMA, to + 1
            to -= 1
        if at < end - 1:
            out[to], to = SEMICOLON, to + 1
        at, entry = at + 1, entry + 1
    for added in range(INFO_FLAG, R2_KEY + (r2 >= 0)):
        if plan[added + 1] > plan[added]:
            if to == info or (to == info + 1 and out[info] == DOT):
                to = info
            else:
                out[to], to = SEMICOLON, to + 1
            to = copy_text(out, to, phrases, plan[added], plan[added + 1])
            to = write_decimal(out, to, r2, 1e3) if added == R2_KEY else to
    if to == info:
        out[to], to = DOT, to + 1
    elif text[end - 1] == SEMICOLON:  # some callers end INFO so
        out[to], to = SEMICOLON, to + 1
    return copy_text(out, copy_text(out, to, text, end, row[CALLS] - 1), phrases, plan[NEW_KEYS], plan[TAILS])


@inner_kernel
def _write_genotype(out: np.ndarray, to: int, genotypes: np.ndarray, sample: int, copies: int, mark: int) -> int:
    for copy in range(copies):
        out[to], allele = DOT, np.int64(genotypes[sample, copy])
        to = to + 1 if allele == MISSING else write_integer(out, to, allele)
        out[to], to = mark, to + 1
    return to - 1


@inner_kernel
def write_decimals(out: np.ndarray, to: int, values: np.ndarray, start: int, stop: int, step: int) -> int:
    """Values below 100, rounded to `step` ten-thousandths. With reads every call has some, so this has few branches."""
    out[to] = ZERO  # the dosage where there is no ALT
    for index in range(start, stop):
        units = np.uint64(int(np.float64(values[index]) * (10_000 // step) + 0.5) * step)
        whole, rest = np.int64(units // np.uint64(10_000)), units % np.uint64(10_000)
        if whole > 9:
            out[to], to = ZERO + whole // 10, to + 1
        at = np.uint64(to)
        out[at], out[at + np.uint64(1)] = ZERO + whole % 10, DOT
        for place in range(4):
            out[at + np.uint64(2 + place)] = _DECIMALS[rest, place]
        to += 1 + _DECIMALS[rest, 4]
        out[np.uint64(to)], to = COMMA, to + 1
    return to + (1 if start == stop else -1)


@inner_kernel
def _write_certain_dosages(
    out: np.ndarray, to: int, genotypes: np.ndarray, sample: int, copies: int, allele_count: int
) -> int:
    for allele in range(1, max(allele_count, 2)):
        count = 0
        for copy in range(copies):
            count += genotypes[sample, copy] == allele
        to = write_integer(out, to, count)
        out[to], to = COMMA, to + 1
    return to - 1


@inner_kernel
def _write_certain_probabilities(
    out: np.ndarray, to: int, genotypes: np.ndarray, sample: int, copies: int, allele_count: int, counts: np.ndarray
) -> int:
    """`counts` has the number of genotypes by alleles and ploidy less one, from which a genotype's place follows."""
    index = 0
    for copy in range(copies):
        allele, rank = genotypes[sample, copy], 0  # its place if the call's alleles were sorted
        for other in range(copies):
            rank += genotypes[sample, other] < allele + (other < copy)
        index += counts[allele, rank]
    for genotype in range(counts[allele_count, copies - 1]):
        out[to], out[to + 1], to = ZERO + (genotype == index), COMMA, to + 2
    return to - 1


@kernel
def _write_calls(
    out: np.ndarray,
    to: int,
    text: np.ndarray,
    row: np.ndarray,
    plan: np.ndarray,
    phrases: np.ndarray,
    calls: Calls,
    line: int,
    phase_set: np.ndarray,
    counts: np.ndarray,
) -> int:
    genotypes, fill_of = calls.genotypes[line], calls.fill_of[line]
    offset, probability, outcome, _, dosage_offset, dosage = calls[4:10]
    at, end, allele_count = row[CALLS], row[END], row[ALLELES]
    gt_field, ds_field, gp_field, flag_field = plan[GT], plan[DS], plan[GP], plan[FLAG]
    set_field, (sample_count, width) = plan[PS], genotypes.shape
    last_set, set_start, set_stop = np.int64(-1), to, to  # neighbours mostly share a set, whose text is then copied
    tail_length = (plan[TAILS_END] - plan[TAILS]) // 3 if allele_count == 2 and width >= 2 else 0
    for sample in range(sample_count):
        out[to], to = TAB, to + 1
        fill, own_set = fill_of[sample], np.int64(phase_set[sample] if len(phase_set) else -1)
        if tail_length and fill < 0 and at + 3 < end and text[at + 3] == TAB:
            first, second = genotypes[sample, 0], genotypes[sample, 1]
            if (first | second) >= 0 and (width == 2 or genotypes[sample, 2] == PADDING):
                out[to], out[to + 1], out[to + 2] = text[at], text[at + 1], text[at + 2]
                tail = plan[TAILS] + (first + second) * tail_length
                for step in range(tail_length):
                    out[np.uint64(to + 3 + step)] = phrases[np.uint64(tail + step)]
                if own_set >= 0:
                    out[to], out[to + 1], out[to + 2] = ZERO + first, BAR, ZERO + second
                at, to = at + 4, to + 3 + tail_length
                if set_field >= 0:
                    out[to], out[to + 1] = COLON, DOT
                    if own_set <= 0:
                        to += 2
                    elif own_set == last_set:
                        for step in range(set_stop - set_start):
                            out[np.uint64(to + 1 + step)] = out[np.uint64(set_start + step)]
                        to += 1 + set_stop - set_start
                    else:
                        last_set, set_start = own_set, to + 1
                        to = set_stop = write_integer(out, to + 1, own_set)
                continue

        copies = known = 0
        while copies < width and genotypes[sample, copies] != PADDING:
            known += genotypes[sample, copies] != MISSING
            copies += 1
        flag = outcome[fill] if fill >= 0 and outcome[fill] != RETAINED else DOUBTFUL
        more = True
        for field in range(plan[NEW_FIELDS]):
            start, dots, digits = to, 0, 0
            if more and field < plan[OLD_FIELDS]:
                while at < end and text[np.uint64(at)] != COLON and text[np.uint64(at)] != TAB:
                    out[np.uint64(to)] = text[np.uint64(at)]
                    at, to = at + 1, to + 1
                more = at < end and text[at] == COLON
                at += more
            certain = to == start and known == copies
            if field == gt_field:
                for place in range(start, to):
                    dots, digits = dots + (out[place] == DOT), digits + (ZERO <= out[place] <= ZERO + 9)
                if dots and known == copies and flag == DOUBTFUL:  # a half call whose known allele is all that it has
                    flag = FILLED
                if flag != DOUBTFUL or (digits and not known) or own_set >= 0:
                    to = _write_genotype(out, start, genotypes, sample, copies, BAR if own_set >= 0 else SLASH)
            elif field == set_field and own_set >= 0:
                to = write_integer(out, start, own_set) if own_set else start
            elif field == flag_field and (flag != DOUBTFUL or to == start):
                out[start], to = ZERO + flag, start + 1
            elif field == ds_field and fill >= 0:
                to = write_decimals(out, start, dosage, dosage_offset[fill], dosage_offset[fill + 1], 10)
            elif field == gp_field and fill >= 0:
                to = write_decimals(out, start, probability, offset[fill], offset[fill + 1], 1)
            elif field == ds_field and certain and plan[ALL_DS]:
                to = _write_certain_dosages(out, to, genotypes, sample, copies, allele_count)
            elif field == gp_field and certain and plan[ALL_GP]:
                to = _write_certain_probabilities(out, to, genotypes, sample, copies, allele_count, counts)
            if to == start:
                out[to], to = DOT, to + 1
            out[to], to = COLON, to + 1
        to -= 1
        while at < end and text[at] != TAB:  # stray colons
            at += 1
        at += 1
    return to


@kernel
def patch_lines(
    text: np.ndarray,
    table: np.ndarray,
    plans: np.ndarray,
    phrases: np.ndarray,
    lines: np.ndarray,
    calls: Calls,
    phase_set: np.ndarray,
    counts: np.ndarray,
    out: np.ndarray,
    ends: np.ndarray,
) -> None:
    """Write the chosen `lines` to `out`, which must be long enough, and note where each ends.

    `phase_set`, which may have no columns, is 0 or a PS at each call that is to be written as phased, and otherwise -1.
    """
    to = 0
    for index, line in enumerate(lines):
        row, plan = table[line], plans[line]
        if plan[GT] < 0:
            to = copy_text(out, to, text, row[CHROM], row[END])
        else:
            to = _write_site(out, to, text, row, plan, phrases, calls, line)
            to = _write_calls(out, to, text, row, plan, phrases, calls, line, phase_set[line], counts)
        out[to], to = NEWLINE, to + 1
        ends[index] = to
