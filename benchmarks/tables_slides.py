"""The accuracy table of Antonenko and Carreño's slides (2023), measured beside published."""

import math
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from tables_common import Cache, parser, print_table, warm_up

from charf.tables import hide, make_imputer, pfc

RATES = (0.01, 0.05, 0.1, 0.2, 0.3)
TABLES = ("mushroom", "soybean_large", "primary_tumor", "vote", "lymphography")
SOYBEAN_ROWS = 307
TOLERANCE = 0.02

# In thousandths, five rates for each of TABLES. The slides have no figure where no row was complete.
PUBLISHED = {
    "mice": "658 715 741 769 777  884 884 879 867 850  761 768 748 754 735  768 795 771 768 782  750 679 665 648 651",
    "itarf": "730 740 747 734 707  824 850 832 815 789  652 672 645 660 620  719 726 728 723 718  714 639 638 628 600",
    "parf": "748 774 761 671 478  804 779 600 - -  639 696 650 694 635  730 758 756 522 495  636 647 604 608 -",
    "itae": "608 618 604 584 569  653 607 608 584 590  721 732 692 711 710  697 563 602 578 570  700 474 485 448 487",
    "pae": "580 494 491 538 428  653 622 594 - -  721 718 692 690 497  638 546 600 524 488  679 514 563 611 -",
    "itpca": "604 627 622 623 618  667 692 671 646 603  721 740 692 711 710  665 583 567 572 570  686 513 477 468 484",
    "ppca": "600 587 578 537 441  655 639 620 - -  721 671 688 626 411  595 499 567 507 453  693 536 562 502 -",
}
PUBLISHED["missboopf"] = PUBLISHED["mice"]  # it is held to their MICE


def load(folder: Path, name: str, leave_gaps: bool) -> np.ndarray:
    """Codes, without the class. A source's own gaps are one more category, unless they are left as gaps."""
    frame = pd.read_csv(folder / f"{name}.csv", dtype=str, keep_default_na=False, na_values=[""] * leave_gaps).iloc[
        :, :-1
    ]
    frame = frame[:SOYBEAN_ROWS] if name == "soybean_large" else frame
    codes = np.column_stack([pd.factorize(column)[0] for _, column in frame.items()])
    return np.where(codes < 0, np.nan, codes)


def accuracy(truth: np.ndarray, method: str, rate: float, seed: int) -> float:
    hidden = hide(truth, rate, random_state=seed)
    imputer = make_imputer(method, categorical="all", random_state=seed)
    return 1 - pfc(truth, imputer.fill(np.where(hidden, np.nan, truth)), hidden)


def beside(measured: float, published: str) -> str:
    if published == "-":
        return f"{measured:.3f}"
    mark = "**" if measured < int(published) / 1000 - TOLERANCE else ""
    return f"{mark}{measured:.3f}{mark} (0.{published})"


def main() -> None:
    options = parser(__doc__)
    options.add_argument(
        "--cells", type=int, default=1500, help="add masks, up to 20, until this many cells are scored"
    )
    options.add_argument("--masks", type=int, default=2, help="the fewest masks, on all tables but Mushroom")
    options.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    options.add_argument("--methods", nargs="+", choices=PUBLISHED, default=PUBLISHED)
    options.add_argument("--leave-gaps", action="store_true", help="leave a source's own gaps missing and unscored")
    arguments = options.parse_args()
    cache = Cache(arguments.cache)
    warm_up()
    for name in arguments.tables:
        truth, fewest = load(arguments.folder, name, arguments.leave_gaps), 1 if name == "mushroom" else arguments.masks
        masks = [max(fewest, min(20, math.ceil(arguments.cells / (rate * truth.size)))) for rate in RATES]
        table, rows = name + "+gaps" * arguments.leave_gaps, [["masks", *masks]]
        for method in arguments.methods:
            means = []
            for rate, count in zip(RATES, masks, strict=True):
                cases = [(method, rate, seed) for seed in range(count)]
                means.append(np.mean([cache.get((table, *case), partial(accuracy, truth, *case)) for case in cases]))
            published = PUBLISHED[method].split("  ")[TABLES.index(name)].split()
            rows.append([f"`{method}`", *map(beside, means, published)])
        print_table([f"{name}, {len(truth):,} × {truth.shape[1]}", *(f"{rate:.0%}" for rate in RATES)], rows)


if __name__ == "__main__":
    main()
