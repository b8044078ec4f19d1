import json
from pathlib import Path

import pytest

import rlx

from helpers import OFF_POLICY, contents, train

GAME = ["algo=dqn", *OFF_POLICY, "env=pettingzoo", "env.id=classic/tictactoe-v3", "opponents=self"]
PLAYED = ["eval.episodes=4", "eval.epsilon=0.3"]


@pytest.fixture(scope="module")
def players(tmp_path_factory):
    home = tmp_path_factory.mktemp("players")
    return [train(*GAME, "steps=24", f"seed={n}", folder=home / str(n)) for n in range(2)]


def test_a_cell_is_what_rlx_eval_gives_against_that_run(players, cli):
    before = contents(players[0].parent)
    table = rlx.report(players, cross_play=PLAYED).cross_play.to_pylist()
    cells = {(row["seed"], row["other_seed"]): row for row in table}
    assert list(cells) == [(0, 0), (0, 1), (1, 0), (1, 1)]
    assert {row["wins"] + row["draws"] + row["losses"] for row in table} == {8}
    assert cells[0, 1]["return_mean"] == -cells[1, 0]["return_mean"] != 0
    done = cli("eval", players[1], "--against", players[0], *PLAYED, "seed=0", "--json")
    alone = json.loads(done.out)["against"]["0"]
    assert all(cells[1, 0][key] == alone[key] for key in ("return_mean", "wins", "draws", "losses"))
    assert contents(players[0].parent) == before


def test_the_command_shows_the_table_and_writes_it(players, cli):
    done = cli("report", *players, "--cross-play", *PLAYED, "--name", "dqn", "<i>_", "--out", "out")
    assert "2: <i>_, seed 1" in done.out
    assert "2: &lt;i&gt;_, seed 1" in Path("out/report.html").read_text()
    assert r"2: \textless{}i\textgreater{}\_, seed 1" in Path("out/cross_play.tex").read_text()
    assert len(Path("out/cross_play.csv").read_text().splitlines()) == 5
    assert len(list(Path("out").glob("cross_play_*.pdf"))) == 1


@pytest.mark.parametrize(
    ("override", "message"), [("algo.lr=1", "algo.lr"), ("eval.episodes=0", "at least 1")]
)
def test_a_mistake_is_named(override, message, players, cli):
    done = cli("report", *players, "--cross-play", override)
    assert (done.status, message in done.err) == (2, True), done.err


def test_play_films_a_game_from_each_side(players, cli):
    done = cli("play", players[0], "--against", players[1], "--out", "game.mp4")
    assert ("over 2 episodes" in done.out, Path("game.mp4").stat().st_size > 0) == (True, True)
