"""Numbers as the report words them."""

import math


def percent(share: float) -> str:
    """Three significant digits, and never an exponent."""
    if math.isnan(share):
        return "n/a"
    digits = 0 if abs(share) < 1e-9 else max(0, 2 - math.floor(math.log10(abs(100 * share))))
    return f"{100 * share:.{min(digits, 5)}f}%"


def decimal(value: float, digits: int = 3) -> str:
    return "n/a" if math.isnan(value) else f"{value:,.{digits}f}"


def p_value(value: float) -> str:
    return "" if math.isnan(value) else "p < 0.001" if value < 0.001 else f"p = {value:.2g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def roughly(count: float) -> int:
    return int(float(f"{count:.2g}") + 0.5)
