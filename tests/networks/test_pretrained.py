"""Real models of the transformers library, small enough to be made here."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

import rlx
from rlx.networks.vision_model import Backbone

from helpers import (
    ALGOS,
    SMALL,
    assert_same_run,
    build,
    needs_compiler,
    offline,
    record,
    result,
    toy,
    train,
)

MEAN, STD = [0.1, 0.2, 0.3], [0.5, 0.25, 2.0]
IMAGES = toy("Spaces", observation="channels_last")


def save_model(folder, kind="resnet", seed=0):
    torch.manual_seed(seed)
    if kind == "resnet":
        config = transformers.ResNetConfig(
            embedding_size=4, hidden_sizes=[6], depths=[1], layer_type="basic"
        )
        model = transformers.ResNetForImageClassification(config)
    else:
        sizes = {"hidden_size": 8, "intermediate_size": 8, "image_size": 16, "patch_size": 8}
        config = transformers.ViTConfig(num_hidden_layers=1, num_attention_heads=2, **sizes)
        model = transformers.ViTForImageClassification(config)
    model.save_pretrained(folder)
    preprocessing = {"size": 16, "image_mean": MEAN, "image_std": STD}
    Path(folder, "preprocessor_config.json").write_text(json.dumps(preprocessing))
    return model.eval()


@pytest.fixture(scope="module")
def frozen(tmp_path_factory):
    save_model(folder := tmp_path_factory.mktemp("model"))
    return ["network.image=pretrained", f"network.model={folder}"]


@pytest.fixture
def encoded(monkeypatch):
    """How many frames each call of a model had."""
    calls, forward = [], Backbone.forward
    monkeypatch.setattr(Backbone, "forward", lambda own, x: calls.append(len(x)) or forward(own, x))
    return calls


def leaves(run):
    return run.algorithm.policy.actor.encoder.inputs.leaves


def frames():
    return record("toy_envs:Spaces-v0", 4, 9, observation="channels_last", jpeg_encoding=False)


@pytest.mark.parametrize("kind", ["resnet", "vit"])
def test_features_are_those_that_the_models_classifier_gets(kind):
    model = save_model("model", kind)
    (encoder,) = leaves(
        build(*IMAGES, "network.image=pretrained", "network.model=model", "wrapper.stack=2")
    )
    colours = torch.tensor([[255, 0, 51], [0, 102, 255]], dtype=torch.uint8)
    found = encoder(colours[None, :, None, None].expand(1, 2, 40, 36, 3))
    given = (colours / 255 - torch.tensor(MEAN)) / torch.tensor(STD)
    logits = model(given[:, :, None, None].expand(2, 3, 16, 16)).logits
    head = model.classifier[1] if kind == "resnet" else model.classifier
    torch.testing.assert_close(head(found.view(2, -1)), logits)


def test_several_cameras_and_grey_frames_share_one_frozen_model(frozen):
    run = build(
        *ALGOS["sac"],
        *toy("Spaces", observation="cameras", action="box"),
        *frozen,
        "wrapper.stack=2",
        "steps=28",
    )
    run.train()
    assert [leaf.size for leaf in leaves(run)] == [2 * 6, 2 * 3, 2 * 6]
    assert not any(
        weight.ndim == 4
        for weight in run.algorithm.state_dict().values()
        if torch.is_tensor(weight)
    )
    assert len(run.config["network"]["model_hash"]) == 16


@pytest.mark.parametrize("source", ["dataset", "replay", "rollouts"])
def test_stored_features_train_as_frames_do_and_each_frame_is_encoded_once(source, frozen, encoded):
    dataset = frames()
    own = {
        "dataset": offline(dataset),
        "replay": [*ALGOS["dqn"], *IMAGES, "batch=nstep"],
        "rollouts": [*ALGOS["ppo"], *IMAGES],
    }
    setting = (
        *own[source],
        *frozen,
        "wrapper.stack=2",
        "steps=48",
        "eval.episodes=0",
        "optimizer=sgd",
    )
    runs, counts = [], []
    for more in ([], ["imports=[own_addons]", "addons=[enough]"]):  # an add-on gets the frames
        encoded.clear()
        runs.append(run := build(*setting, *more))
        run.train()
        counts.append(sum(encoded))
    torch.testing.assert_close(*(list(run.algorithm.parameters()) for run in runs))
    probes = 50  # the checks before training
    assert counts[0] < 2 * 48 + probes < counts[1] / 2


def test_a_datasets_features_are_kept_for_the_next_run(frozen, capsys):
    setting = *offline(frames()), *frozen, "steps=2"
    first, said = train(*setting), capsys.readouterr().err
    again = train(*setting)
    assert ("Encoding" in said, "Encoding" in capsys.readouterr().err) == (True, False)
    assert_same_run(again, first)


@pytest.mark.parametrize("more", ["", "augment=shift", "network.model_lr=1e-3"])
def test_it_resumes_exactly(more, frozen, cli):
    run = train(*ALGOS["dqn"], *IMAGES, *frozen, *more.split(), "steps=32", "checkpoint.every=25")
    shutil.copytree(run, "resumed")
    assert cli("resume", "resumed", "--checkpoint", 25).status == 0
    assert_same_run("resumed", run)


def test_algo_shift_gets_frames(frozen):
    setting = *offline(frames()), *frozen, "steps=3"
    assert result(train(*setting, "algo.shift=[3,3]")) != result(train(*setting))


def test_fine_tuning_has_its_own_rate_keeps_statistics_and_can_follow_a_frozen_run(frozen):
    setting = *offline(frames()), *frozen, "steps=1", "algo.lr=0.01"
    run = build(*setting, "network.model_lr=1e-4", f"init_from={train(*setting)}")
    before = {name: x.clone() for name, x in run.algorithm.policy.state_dict().items()}
    original = leaves(run)[0].model.backbone(torch.device("cpu")).state_dict()
    assert all(x.equal(original[name]) for name, x in leaves(run)[0].backbone.state_dict().items())
    run.train()
    moved = {
        name: (x - before[name]).abs().max().item()
        for name, x in run.algorithm.policy.state_dict().items()
    }
    # Adam's first step is as long as its rate.
    assert max(x for name, x in moved.items() if "backbone" in name) == pytest.approx(
        1e-4, rel=0.01
    )
    assert max(moved.values()) == pytest.approx(0.01, rel=0.01)
    assert not any(x for name, x in moved.items() if "running" in name)
    with pytest.raises(ValueError, match="only one of the two policies has"):
        build(*setting, f"init_from={run.folder}")


def test_a_model_that_has_changed_is_refused(cli):
    save_model("model")
    run = train(*IMAGES, "network.image=pretrained", "network.model=model", "steps=2")
    assert rlx.load_policy(run)(np.zeros((40, 36, 3), np.uint8)) in (-1, 0, 1)
    save_model("model", seed=1)
    for command in (["eval", run], ["resume", run, "steps=4"]):
        done = cli(*command)
        assert (done.status, "has changed" in done.err) == (2, True), done.err


def test_no_code_of_a_models_is_run(cli):
    save_model("model")
    Path("model/own.py").write_text("open('ran', 'w').close()")
    own = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}
    Path("model/config.json").write_text(json.dumps(own))
    done = cli("check", *SMALL, *IMAGES, "network.image=pretrained", "network.model=model")
    assert (done.status, "no code of its own" in done.err, Path("ran").exists()) == (2, True, False)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["network.model=./nowhere"], "cannot be loaded"),
        (["network.model_size=24"], "cannot take an image of 24x24"),
        (["normalization=running", "normalization.images=true"], "normalization.images=false"),
        (["env.kwargs.observation=image_and_vector", "wrapper.stack=3"], "three grey frames"),
        (["env.kwargs.observation=unbounded_image"], "must know black and white"),
    ],
)
def test_mistakes_are_refused(arguments, message, cli):
    save_model("model", "vit")
    done = cli(
        "check", *SMALL, *IMAGES, "network.image=pretrained", "network.model=model", *arguments
    )
    assert (done.status, message in done.err) == (2, True), done.err


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["resnet", "vit"])
def test_the_exported_policy_has_the_model_inside(kind, cli):
    save_model("model", kind)
    run = train(*IMAGES, "network.image=pretrained", "network.model=model", "steps=2")
    done = cli("export", run, "--out", "policy.onnx")  # which compares it with the policy
    assert done.status == 0, done.err


@needs_compiler
@pytest.mark.slow
@pytest.mark.parametrize("more", ["augment=shift", "network.model_lr=1e-2"])
def test_compiled_agrees_with_eager(more, frozen, capsys):
    setting = *offline(frames()), *frozen, more, "optimizer=sgd", "steps=3"
    runs = [build(*setting, f"device.compile={on}") for on in (True, False)]
    for run in runs:
        run.train()
    assert "eagerly" not in capsys.readouterr().err
    torch.testing.assert_close(*(list(run.algorithm.parameters()) for run in runs))
