"""Image encoders from scratch, residual networks, and an encoder that actor and critics share."""

import shutil
from pathlib import Path

import pytest
import torch
from torch import nn

import rlx
from rlx.networks import ImageEncoder
from rlx.networks.images import Layout, SpatialSoftmax
from rlx.networks.options import Residual
from rlx.run.algorithm import learners_of
from rlx.spec import Bounded, Unbounded

from helpers import ALGOS, SMALL, SMALL_CNN, assert_same_run, build, needs_compiler, toy, train

IMAGES = [*toy("Spaces", observation="channels_last"), *SMALL_CNN]
BOX = [*IMAGES, "env.kwargs.action=box"]
NETWORKS = {
    "five layers": ["network.channels=[2,2,2,2,2]"],
    "one layer": ["network.channels=[2]"],
    "impala": ["network.image=impala"],
    "resnet18": ["network.image=resnet18", "batch.size=2"],
    "residual": ["network=residual", "network.hidden=[8,8,4]"],
    "shared": ["network.share_encoder=true", "augment=shift"],
}


class Means(ImageEncoder):
    def __init__(self, setup):
        super().__init__(setup)
        self.layer, self.dropout = nn.Linear(self.depth, self.size), nn.Dropout(0.5)
        nn.init.constant_(self.layer.weight, 0.123)

    def encode(self, images):
        return self.dropout(self.layer(images.mean((2, 3))))


rlx.register("image", "means", Means)


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.slow] * (n == "resnet18")) for n in NETWORKS]
)
def test_each_resumes_exactly(name, cli):
    run = train(*ALGOS["td3"], *BOX, *NETWORKS[name], "steps=28", "checkpoint.every=22")
    shutil.copytree(run, "resumed")
    assert cli("resume", "resumed", "--checkpoint", 22).status == 0
    assert_same_run("resumed", run)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["impala", "resnet18", "residual", "shared", "noisy quantiles"])
def test_each_is_exported(name, cli):
    other = [*ALGOS["qrdqn"], *IMAGES, "algo.noisy=0.5", "algo.dueling=true"]
    run = train(*([*ALGOS["tqc"], *BOX, *NETWORKS[name]] if name in NETWORKS else other), "steps=1")
    done = cli("export", run, "--out", "policy.onnx")  # which compares it with the policy
    assert (done.status, Path("policy.onnx").exists()) == (0, True), done.err


@needs_compiler
@pytest.mark.slow
@pytest.mark.parametrize("algo", ["tqc", "qrdqn"])
def test_compiled_agrees_with_eager(algo, capsys):
    own = {
        "tqc": [*BOX, "network=residual", "network.share_encoder=true"],
        "qrdqn": [*IMAGES, "network.image=impala", "network.channels=[2]", "algo.noisy=0.5"],
    }
    setting = *ALGOS[algo], *own[algo], "optimizer=sgd", "steps=28"
    runs = [build(*setting, f"device.compile={on}") for on in (True, False)]
    for run in runs:
        run.train()
    assert "eagerly" not in capsys.readouterr().err
    torch.testing.assert_close(*(list(run.algorithm.parameters()) for run in runs))


@pytest.mark.parametrize(
    ("name", "weights"), [("impala", 97_600), ("resnet18", 11_176_512 + 16_416)]
)
def test_the_convolutions_have_as_many_weights_as_their_sources(name, weights):
    run = build(*IMAGES, f"network.image={name}", "network.channels=[16,32,32]")
    (encoder,) = run.algorithm.policy.actor.encoder.inputs.leaves
    assert sum(weight.numel() for weight in encoder.convolutions.parameters()) == weights


def test_a_spatial_softmax_finds_the_bright_pixel():
    maps = torch.zeros(1, 1, 3, 5)
    maps[0, 0, 0, 3] = 50
    assert SpatialSoftmax()(maps).flatten().tolist() == pytest.approx([0.5, -1])


@pytest.mark.parametrize(
    ("shape", "colors"),
    [((9, 8), 1), ((9, 8, 3), 3), ((3, 9, 8), 3), ((4, 9, 8), 1), ((2, 9, 8, 3), 3)],
)
def test_a_layout_is_undone(shape, colors):
    leaf = Bounded(0, 255, shape, torch.uint8)
    layout, value = Layout(leaf), leaf.rand([2, 5])
    assert (layout.planes(value).shape[2:], layout.colors) == ((9, 8), colors)
    assert layout.as_leaf(layout.planes(value), (2, 5)).equal(value)


def test_a_residual_network_against_its_equations():
    encoder, seen = Residual([4, 4], expansion=2).encoder(Unbounded(3)), torch.randn(5, 3)
    embed, *blocks, last = encoder.layers
    wanted = embed(seen)
    for norm, widen, _, narrow in blocks:
        wanted = wanted + narrow(widen(norm(wanted)).relu())
    assert (len(blocks), widen.out_features) == (2, 8)
    torch.testing.assert_close(encoder(seen), last(wanted))


def test_your_own_encoder_keeps_its_weights_and_acts_in_eval_mode():
    run = build(*ALGOS["ppo"], *IMAGES, "network.image=means", "algo.lr=1e-12", "steps=24")
    run.train()
    (encoder,) = run.algorithm.policy.actor.encoder.inputs.leaves
    assert torch.allclose(encoder.layer.weight, torch.tensor(0.123))
    white = torch.full((1, 40, 36, 3), 255, dtype=torch.uint8)
    torch.testing.assert_close(encoder(white)[0], 3 * 0.123 + encoder.layer.bias)


@pytest.mark.parametrize("algo", ["sac", "td3", "tqc", "crossq"])
def test_only_the_critics_train_a_shared_encoder(algo):
    run = build(*ALGOS[algo], *BOX, "network.share_encoder=true", "steps=28")
    shared = list(run.algorithm.policy.actor.encoder.inputs.parameters())
    first = shared[0].clone()
    run.train()
    trainers = [x.name for x in learners_of(run.algorithm) if set(x.descent.weights) & set(shared)]
    assert (trainers, shared[0].equal(first)) == (["critic"], False)
    convolutions = [x for x in run.algorithm.parameters() if x.requires_grad and x.ndim == 4]
    assert len(convolutions) == 3


def test_sharing_changes_no_value():
    critic = build(*ALGOS["sac"], *BOX, "network.share_encoder=true").algorithm.critic
    given = torch.randint(256, (4, 40, 36, 3), dtype=torch.uint8), torch.rand(4, 2)
    assert critic(*given).equal(torch.stack([critic.first(*given), critic.second(*given)]))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["network.image=impala"], "needs an image"),
        (["augment=shift"], "augment=shift needs an image"),
        ([*IMAGES, "network.image=impla"], "Did you mean impala?"),
        ([*toy("Spaces", observation="channels_first"), "network.image=resnet18"], "12x10"),
        ([*IMAGES, "network.model=microsoft/resnet-18"], "needs network.image=pretrained"),
        ([*IMAGES, "network.image=pretrained"], "network.model=microsoft/resnet-18"),
        ([*IMAGES, "network.share_encoder=true"], "PPO has algo.share_encoder"),
        ([*IMAGES, "algo=dqn", "network.share_encoder=true"], "none that learn apart"),
        (["network=residual", "network.hidden=[]"], "Give it one"),
        ([*BOX, "algo=sac", "network=residual", "algo.critic_layer_norm=true"], "network=auto"),
    ],
)
def test_mistakes_are_refused(arguments, message, cli):
    done = cli("check", *SMALL, *arguments)
    assert (done.status, message in done.err) == (2, True), done.err
