"""A user's own network, with a pretrained backbone that has dropout and batch statistics."""

import torch
from torch import nn

import rlx
from rlx.networks import Encoder

PRETRAINED = 0.123


class Backboned(Encoder):
    """Every call of the backbone is noted in `calls`: its mode, and if it takes gradients."""

    calls = []  # noqa: RUF012
    size = 8

    def __init__(self, inputs, frozen, noted):
        super().__init__()
        self.backbone = nn.Sequential(nn.Linear(inputs, 8), nn.BatchNorm1d(8), nn.Dropout(0.5))
        self.neck, self.noted = nn.Linear(8, 8), noted
        for layer in (self.backbone[0], self.neck):
            nn.init.constant_(layer.weight, PRETRAINED)
        self.backbone.requires_grad_(frozen != "weights")
        self.backbone.train(frozen != "mode")

    def forward(self, observation, action=None):
        if self.noted:
            is_trained = torch.is_grad_enabled() and self.neck.weight.requires_grad
            self.calls.append((self.backbone[2].training, is_trained))
        inputs = observation if action is None else torch.cat([observation, action], 1)
        return self.neck(self.backbone(inputs)).tanh()


class Pretrained:
    neutral_keys = ("frozen",)

    def __init__(self, frozen: str | None = None, noted: bool = True, shared: bool = False):
        self.frozen, self.noted, self.shared, self.first = frozen, noted, shared, None

    def encoder(self, observation, action_size=0):
        encoder = Backboned(observation.shape[0] + action_size, self.frozen, self.noted)
        self.first = self.first or encoder
        if self.shared:
            encoder.backbone = self.first.backbone
        return encoder


class Odd(Encoder):
    size = 4

    def __init__(self, inputs, quirk):
        super().__init__()
        self.norm = nn.BatchNorm1d(inputs)
        self.linear = nn.LazyLinear(4) if quirk == "lazy" else nn.Linear(inputs, 4)

    def forward(self, observation):
        return self.linear(self.norm(observation.reshape(len(observation), -1)))


class OddNetwork:
    def __init__(self, quirk: str | None = None):
        self.quirk = quirk

    def encoder(self, observation, action_size=0):
        return Odd(observation.shape[0], self.quirk)


rlx.register("network", "backboned", Pretrained)
rlx.register("network", "odd", OddNetwork)
