from itertools import combinations

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgb
from matplotlib.text import Text

from rlx.reporting.analysis import analyse
from rlx.reporting.figures import jobs
from rlx.reporting.sheet import wrapped
from rlx.reporting.styles import MOST_METHODS, RC, SMALL, styles_of

RETURN, WIDTH = "eval/return_mean", 3.25
ENVS = {
    "HalfCheetah-v5": 12_000,
    "InvertedDoublePendulum-v5": 9_000,
    "Pendulum-v1": -1_400,
    "ALE/MontezumaRevenge-v5": 400,
    "MiniGrid-DoorKey-8x8-v0": 0.004,
    **{f"Game{number}-v0": 10**number for number in range(7)},
}


def drawn(most_jobs):
    analysis = analyse(["runs"], {RETURN: "highest"}, [], None, "step", {})
    return [each for _, job in jobs(analysis, WIDTH)[:most_jobs] for each in job()]


@pytest.mark.parametrize(
    ("methods", "envs"),
    [(2, 1), (8, 1), (2, 12), pytest.param(8, 12, marks=pytest.mark.slow)],
)
def test_at_a_columns_width_no_text_is_cut_off_covered_or_small(methods, envs, runs):
    def curve(score):
        return [{"step": 250_000 * n, RETURN: score * n / 4} for n in range(1, 5)]

    for env, size in list(ENVS.items())[:envs]:
        for method in range(methods):
            label = f"method {method}" + " with a long account of its settings" * (method == 1)
            runs([size / (1 + method)], env_id=env, label=label, curve=curve)
    with mpl.rc_context(RC):
        figures = drawn(most_jobs=3)
        assert len(figures) == (2 if envs == 1 else 6)
        for kind, _, _, figure in figures:
            assert figure.get_figwidth() == pytest.approx(WIDTH)
            figure.set_dpi(200)  # coarser pixels would round the texts' widths
            FigureCanvasAgg(figure).draw()
            texts = [
                text for text in figure.findobj(Text) if text.get_visible() and text.get_text()
            ]
            boxes = [(text.get_text(), text.get_window_extent().padded(-1)) for text in texts]
            assert min(text.get_fontsize() for text in texts) >= 7
            cut = [x for x, box in boxes if figure.bbox.count_contains(box.corners()) < 4]
            covered = [(x, y) for (x, a), (y, b) in combinations(boxes, 2) if a.overlaps(b)]
            assert (cut, covered) == ([], []), kind


def test_a_method_has_one_colour_whatever_its_rank_and_its_rivals(runs):
    for env, scores in {"A-v0": {"a": 1, "b": 2, "c": 3}, "B-v0": {"b": 5, "c": 4}}.items():
        for label, score in scores.items():
            runs([score], env_id=env, label=label)
    seen = set()
    for *_, figure in drawn(most_jobs=None):
        for legend in figure.legends:
            colours = [line.get_color() for line in legend.get_lines()]
            seen |= set(zip((text.get_text() for text in legend.texts), colours, strict=True))
            assert {line.get_color() for axes in figure.axes for line in axes.lines} == {*colours}
    assert len(seen) == len({colour for _, colour in seen}) == 3


def test_any_two_methods_differ_in_grey():
    def lightness(style):
        return np.dot(to_rgb(style["color"]), [0.3, 0.59, 0.11])

    for one, other in combinations(styles_of("abcdefgh"[:MOST_METHODS]).values(), 2):
        assert one["marker"] != other["marker"]
        assert one["dashes"] != other["dashes"] or abs(lightness(one) - lightness(other)) > 0.25


def test_a_name_is_broken_between_its_words():
    assert wrapped("MontezumaRevenge", 0.8, SMALL) == "Montezuma\nRevenge"
