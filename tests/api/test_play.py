import json
from pathlib import Path

import imageio_ffmpeg
import pygame
import pytest
from PIL import Image

from helpers import ALGOS, contents, toy, train


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return train(*ALGOS["ppo"], "steps=24", folder=tmp_path_factory.mktemp("real") / "run")


def test_a_video_has_every_frame_of_the_episodes_that_rlx_eval_scores(run, cli):
    before = contents(run)
    scored = json.loads(cli("eval", run, "eval.episodes=2", "--json").out)
    done = cli("play", run, "--episodes", 2, "--out", "new/folder/a.mp4")
    assert f"{scored['return_mean']:.2f}" in done.out
    frames, _ = imageio_ffmpeg.count_frames_and_secs("new/folder/a.mp4")
    assert (frames, contents(run)) == (sum(scored["lengths"]) + 2, before)


def test_a_gif_at_another_rate(run, cli):
    assert cli("play", run, "eval.max_steps=3", "--fps", 10, "--out", "a.gif").status == 0
    with Image.open("a.gif") as gif:
        assert (gif.format, gif.size, gif.n_frames) == ("GIF", (600, 400), 4)
        assert gif.info["duration"] == 100


@pytest.mark.parametrize(("closed_after", "frames"), [(None, 4), (2, 2)])
def test_a_window_shows_each_frame_until_it_is_closed(closed_after, frames, run, cli, monkeypatch):
    shown = []

    def flip():
        shown.append(pygame.surfarray.array3d(pygame.display.get_surface()))
        if len(shown) == closed_after:
            pygame.event.post(pygame.event.Event(pygame.QUIT))

    monkeypatch.setattr(pygame.display, "flip", flip)
    done = cli("play", run, "eval.max_steps=3", "--fps", 1000)
    assert (done.status, len(shown), "Return" in done.out) == (0, frames, closed_after is None)
    assert (shown[0].shape, shown[0].min(), shown[0].max()) == ((600, 400, 3), 0, 255)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--out a.avi", "ends in .mp4 or .gif"),
        ("--fps 0", "--fps must be from"),
        ("--episodes 0", "at least 1"),
        ("--episodes 2 eval.episodes=3", "Leave one out"),
        ("eval.video=true", "--out FILE"),
        ("algo.lr=1", "rlx play"),
    ],
)
def test_a_mistake_is_named(arguments, message, run, cli):
    done = cli("play", run, *arguments.split())
    assert (done.status, message in done.err) == (2, True), done.err


def test_an_env_that_does_not_render_is_named(cli):
    done = cli("play", train(*ALGOS["ppo"], *toy("Walk"), "steps=24"), "--out", "a.gif")
    assert (done.status, "needs an env that renders" in done.err) == (2, True), done.err
    assert not list(Path().glob("*.gif"))
