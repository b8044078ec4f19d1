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
    def __init__(self, frozen: str | None = None, noted: bool = True):
        self.frozen, self.noted = frozen, noted

    def encoder(self, observation, action_size=0):
        return Backboned(observation.shape[0] + action_size, self.frozen, self.noted)


rlx.register("network", "backboned", Pretrained)
