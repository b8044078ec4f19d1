"""`env.set` changes one instance alone, and all that the env has worked out from the value."""

import tempfile
from pathlib import Path

import gymnasium as gym
import pytest

import rlx
from rlx.envs.inspection import checksum_of

from helpers import ALGOS, SMALL, metrics, paired, result, train


def made(*overrides):
    env = rlx.env_dataset(rlx.compose([*SMALL, *overrides]))
    env.reset()
    return env.unwrapped._env.unwrapped


@pytest.mark.parametrize(
    ("path", "through"),
    [
        ("settings", "settings"),
        ("settings", "class"),
        ("module", "module"),
        ("module", "global"),
        ("defaults", "defaults"),
    ],
)
def test_a_variant_changes_nothing_that_instances_share(path, through):
    rich = [f"variants.rich.set.{path}.pay=100", "eval.variants=[rich]", "eval.every=24"]
    run = train(*ALGOS["ppo"], *paired("Payer", through=through), *rich, "steps=48")
    assert (result(run)["eval"]["returns"], result(run)["evals"]["rich"]["returns"]) == ([1], [100])
    assert {row["train/return"] for row in metrics(run) if "train/return" in row} == {1}


def test_what_a_constructor_works_out_follows(cli):
    pole = made("env.id=CartPole-v1", "env.set.length=2", "env.set.masspole=0.5")
    assert (pole.polemass_length, pole.total_mass) == (1.0, 1.5)
    drawn = made(*paired("Sized"), "env.set.width={uniform:[3,9]}")
    assert drawn.step(0)[1] == pytest.approx(drawn.width**2) != 4
    assert made(*paired("Sized"), "env.set.width=4", "env.set.half=5").area == 100

    done = cli(*SMALL, *paired("Sized"), "env.set.depth=5")
    assert (done.status, "works cells out from depth" in done.err) == (2, True)
    assert made(*paired("Sized"), "env.set.depth=2", "env.set.cells=[0,1]").cells == [0, 1]


def test_mujocos_constants_follow_or_the_key_is_refused(cli):
    mujoco = pytest.importorskip("mujoco")
    hopper = made("env.id=Hopper-v5", "env.set.model.body_mass.1=50")
    assert hopper.model.body_subtreemass[0] == pytest.approx(mujoco.mj_getTotalmass(hopper.model))
    assert hopper.model.body_subtreemass[0] > 50
    done = cli(*SMALL, "env.id=Hopper-v5", "env.set.model.geom_size.1.0=0.5")
    assert (done.status, "kwargs.xml_file" in done.err) == (2, True)

    xml = Path(gym.make("Hopper-v5").unwrapped.fullpath).read_text()
    Path("fat.xml").write_text(xml.replace('size="0.05 0.19999999999999996"', 'size="0.5 0.2"'))
    fat = made("env.id=Hopper-v5", f"env.kwargs.xml_file={Path('fat.xml').absolute()}")
    assert (fat.model.geom_size[1, 0], fat.model.geom_rbound[1]) == pytest.approx((0.5, 0.7))


def test_paths_count_as_an_envs_state_unless_tempfile_has_drawn_them(tmp_path):
    def differ(one, other):
        return checksum_of(one, []) != checksum_of(other, [])

    assert differ("maps/easy", "maps/hard")
    assert differ(tmp_path / "easy", tmp_path / "hard")
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory(prefix="sim") as other:
        assert not differ(f"{one}/log.txt", f"{other}/log.txt")
        assert differ(f"{one}/easy", f"{other}/hard")


@pytest.mark.parametrize("value", ["8.0", "{uniform:[1,2.01]}"])
def test_a_limit_on_actions_can_be_lowered_but_not_raised(value, cli):
    assert made("env.id=Pendulum-v1", "env.set.max_torque=1.0").max_torque == 1
    done = cli("check", *SMALL, "env.id=Pendulum-v1", f"env.set.max_torque={value}")
    assert (done.status, "a space cannot change" in done.err) == (2, True)


@pytest.mark.parametrize("env", ["BipedalWalker-v3", "LunarLander-v3"])
def test_box2ds_gravity_can_be_set(env):
    pytest.importorskip("Box2D")
    assert tuple(made(f"env.id={env}", "env.set.world.gravity=[0,-3]").world.gravity) == (0, -3)
