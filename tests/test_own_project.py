"""The user's own envs and algorithms."""

from pathlib import Path

import pytest

from rlx.config import registry

from helpers import ALGOS, SMALL, offline, record, result, toy, train


@pytest.mark.parametrize("shipped", registry.SHIPPED["algo"])
def test_an_unedited_copy_of_an_algorithm_gives_its_fingerprint(shipped, cli):
    assert cli("new", "algo", f"my_{shipped}", "--from", shipped).status == 0
    if shipped in ALGOS:
        setting = [*ALGOS[shipped], *toy("Walk", continuous=shipped != "dqn"), "steps=48"]
    else:
        setting = [*offline(record("Pendulum-v1", 2, 20)), "steps=4"]
    copy = train(*setting, f"algo=my_{shipped}", "imports=[toy_envs]")
    assert result(copy) == result(train(*setting, f"algo={shipped}"))
    assert (copy / f"code/my_{shipped}.py").exists()


@pytest.mark.parametrize(
    ("name", "shipped", "message"),
    [
        ("mine", "sacc", "Did you mean sac?"),
        ("my-algo", "sac", "cannot be a module's name"),
        ("random", "sac", "is taken"),
        ("ppo", "sac", "is taken"),
        ("kept", "sac", "kept.py exists already"),
    ],
)
def test_a_copy_that_would_clash_is_refused(name, shipped, message, cli):
    Path("kept.py").write_text("work")
    done = cli("new", "algo", name, "--from", shipped)
    assert (done.status, message in done.err) == (2, True), done.err
    assert [path.read_text() for path in Path().iterdir()] == ["work"]


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (toy("Narrow"), "gives observations outside its space: at step 0, observation has"),
        (toy("Faulty", fault="old_api", at=2), "the old Gym's four values"),
        (toy("Unrepeatable"), "ignores its seed"),
        (toy("Counter", truncates=False), "has episodes that never end"),
    ],
)
def test_check_names_what_is_wrong_with_an_env(env, message, cli):
    done = cli("check", *SMALL, *ALGOS["ppo"], *env)
    assert (done.status, message in done.err) == (2, True), done.err


def test_a_time_limit_mends_an_endless_env(cli):
    env = toy("Counter", truncates=False, max_episode_steps=500)
    assert cli("check", *SMALL, *ALGOS["ppo"], *env).status == 0


@pytest.mark.parametrize("place", ["import", "construction"])
def test_an_error_in_the_users_code_shows_their_frames_and_none_of_hydras(place, cli):
    Path(f"broken_{place}.py").write_text(
        "import rlx\n"
        "class Spec:\n"
        "    def __init__(self): 1 / 0\n"
        f"rlx.register('spec', 'broken_{place}', Spec)\n" + "Spec()" * (place == "import")
    )
    done = cli(*SMALL, f"imports=[broken_{place}]", f"spec=broken_{place}")
    assert done.status == 1
    assert f'broken_{place}.py", line 3' in done.err
    assert "/hydra/" not in done.err
