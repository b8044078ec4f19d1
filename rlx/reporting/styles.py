"""How figures look, and how each method does in them."""

from collections.abc import Sequence
from typing import Any

# Okabe and Ito's, which stay apart for readers with any common colour blindness. For print in grey,
# every method has its own marker too, and dashes.
COLOURS = ["#0072B2", "#E69F00", "#000000", "#CC79A7", "#009E73", "#56B4E9", "#D55E00", "#8C8C8C"]
MARKERS = "os^DvPX*"
# Lengths of line and gap. The two solid lines are a dark and a light one.
DASHES = [(), (4, 1.2), (1, 1), (4, 1, 1, 1), (9, 1.5), (), (4, 1, 1, 1, 1, 1), (2, 2)]
MOST_METHODS = len(COLOURS)  # in one figure
SMALL, NORMAL = 7, 8  # in points
RC: Any = {
    "font.size": NORMAL,
    "axes.titlesize": NORMAL,
    "axes.titley": 1.0,
    "axes.titlepad": 3,
    "axes.linewidth": 0.6,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": "#e6e6e6",
    "grid.linewidth": 0.5,
    "legend.fontsize": SMALL,
    **{f"{axis}tick.labelsize": SMALL for axis in "xy"},
    **{f"{axis}tick.major.size": 2 for axis in "xy"},
    **{f"{axis}tick.major.pad": 1.5 for axis in "xy"},
    **{f"{axis}tick.major.width": 0.6 for axis in "xy"},
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "savefig.bbox": "standard",  # a user's "tight" would change the width
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "text.parse_math": False,  # a name is text, whatever dollar signs it holds
    "text.usetex": False,
}
Style = dict[str, Any]
"""Arguments of `plot`."""


def styles_of(labels: Sequence[str]) -> dict[str, Style]:
    """After eight methods the colours come again, with other markers and dashes."""
    styles = {}
    for number, label in enumerate(labels):
        turn, place = divmod(number, len(COLOURS))
        marker = MARKERS[(place + turn) % len(MARKERS)]
        styles[label] = {
            "color": COLOURS[place],
            "dashes": DASHES[(place + turn) % len(DASHES)],
            "linewidth": 1.1,
            "marker": marker,
            "markersize": {"*": 6, "D": 3.2, "s": 3.5}.get(marker, 4.2),
            "markeredgecolor": "white",
            "markeredgewidth": 0.3,
        }
    return styles
