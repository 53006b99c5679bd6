"""The paper's feature extractors. Each maps uint8 pixels (B, H, W, 3) to features (B, D)."""

from abc import abstractmethod
from itertools import pairwise
from typing import Literal, NamedTuple, TypeAlias

import torch
from pydantic import BaseModel, ConfigDict, Field, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import max_pool2d, silu


class Conditioning(NamedTuple):
    """What TEN knows of the E episodes whose images a batch holds, one episode after another."""

    task: Tensor  # (E, D), the mean of each episode's class means
    strength: Tensor | float = 1.0  # 0 turns FiLM off, so that one ONNX graph serves both passes


class Backbone(nn.Module):
    n_features: int
    ten = False

    def forward(self, pixels: Tensor, conditioning: Conditioning | None = None) -> Tensor:
        images = pixels.permute(0, 3, 1, 2).float() / 255  # (B, 3, H, W), channels-last in memory
        return self.extract(images, conditioning)

    @abstractmethod
    def extract(self, images: Tensor, conditioning: Conditioning | None) -> Tensor: ...

    def penalty(self) -> Tensor | int:
        """TADAM's penalty on FiLM's gains, without which TEN overfits."""
        gains = (film.gains for film in self.modules() if isinstance(film, FiLM))
        return sum(0.01 * pair.square().sum() / 2 for pair in gains)


class Conv5(Backbone):
    """VERSA's network (Gordon et al., 2019)."""

    def __init__(self, width: int, image_size: int, dropout: float) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        side = image_size
        for n_inputs in (3, width, width, width, width):
            conv = nn.Conv2d(n_inputs, width, 3, padding=1, bias=False)
            nn.init.xavier_normal_(conv.weight)
            norm = nn.BatchNorm2d(width)
            norm.weight.requires_grad_(False)  # a learned shift, but no scale
            self.layers.extend([conv, norm, nn.Dropout(dropout)])
            if side >= 4:  # small images skip the last pool
                self.layers.append(nn.MaxPool2d(2))
                side //= 2
            # The paper's ReLU comes first. It commutes with both, and here has a quarter the work.
            self.layers.append(nn.ReLU())
        self.n_features = width * side**2

    def extract(self, images: Tensor, conditioning: Conditioning | None) -> Tensor:
        maps: Tensor = self.layers(images)
        return maps.flatten(1)


class _FiLMNetwork(nn.Module):
    def __init__(self, n_task: int, n_channels: int) -> None:
        super().__init__()
        self.first = nn.Linear(n_task, n_channels)
        self.second = nn.Linear(n_channels, n_channels)
        self.third = nn.Linear(n_channels, n_channels)
        for layer in (self.first, self.second, self.third):
            nn.init.normal_(layer.weight, std=(0.2 / n_channels) ** 0.5)
            nn.init.zeros_(layer.bias)

    def forward(self, task: Tensor) -> Tensor:
        a = silu(self.first(task))
        b = silu(a + self.second(a))
        return torch.add(b, self.third(b))  # (E, C)


class FiLM(nn.Module):
    """One layer's share of the task encoding network (TEN): a scale and a shift per channel."""

    def __init__(self, n_task: int, n_channels: int) -> None:
        super().__init__()
        self.scale = _FiLMNetwork(n_task, n_channels)
        self.shift = _FiLMNetwork(n_task, n_channels)
        self.gains = nn.Parameter(torch.zeros(2))  # TEN starts as the identity

    def forward(self, h: Tensor, conditioning: Conditioning) -> Tensor:
        task, strength = conditioning
        scale = (strength * self.gains[0] * self.scale(task))[:, None, :, None, None]
        shift = (strength * self.gains[1] * self.shift(task))[:, None, :, None, None]
        h = h.reshape(task.shape[0], -1, *h.shape[1:])  # (E, B / E, C, H, W)
        modulated: Tensor = h + (h * scale + shift)  # bfloat16 would round 1 + scale to 1
        return modulated.flatten(0, 1)


class _ConvNorm(nn.Module):
    def __init__(self, n_inputs: int, n_outputs: int, kernel: int, n_task: int = 0) -> None:
        super().__init__()
        self.conv = nn.Conv2d(n_inputs, n_outputs, kernel, padding=kernel // 2, bias=False)
        nn.init.normal_(self.conv.weight, std=(0.2 / (kernel**2 * n_outputs)) ** 0.5)
        self.norm = nn.BatchNorm2d(n_outputs, eps=1e-3)
        self.film = FiLM(n_task, n_outputs) if n_task else None

    def forward(self, h: Tensor, conditioning: Conditioning | None = None) -> Tensor:
        maps: Tensor = self.norm(self.conv(h))
        if self.film is not None and conditioning is not None:
            maps = self.film(maps, conditioning)
        return maps


class _ResidualBlock(nn.Module):
    def __init__(self, n_inputs: int, width: int, n_task: int) -> None:
        super().__init__()
        self.first = _ConvNorm(n_inputs, width, 3, n_task)
        self.second = _ConvNorm(width, width, 3, n_task)
        self.third = _ConvNorm(width, width, 3, n_task)
        self.shortcut = _ConvNorm(n_inputs, width, 1)

    def forward(self, x: Tensor, conditioning: Conditioning | None) -> Tensor:
        h = silu(self.first(x, conditioning))
        h = silu(self.second(h, conditioning))
        return silu(self.third(h, conditioning) + self.shortcut(x))


class ResNet12(Backbone):
    """TADAM's network (Oreshkin et al., 2018), pooled as in its code."""

    def __init__(self, width: int, *, ten: bool) -> None:
        super().__init__()
        self.n_features = 8 * width
        self.ten = ten
        self.blocks = nn.ModuleList(
            _ResidualBlock(n_inputs, n_outputs, n_task=self.n_features if ten else 0)
            for n_inputs, n_outputs in pairwise((3, width, 2 * width, 4 * width, 8 * width))
        )

    def extract(self, images: Tensor, conditioning: Conditioning | None) -> Tensor:
        h: Tensor = self.blocks[0](images, conditioning)
        for block in list(self.blocks)[1:]:
            h = block(max_pool2d(h, 2, ceil_mode=True), conditioning)
        return h.mean(dim=(2, 3))


class _Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    width: PositiveInt = 64  # channels of the first block


class Conv5Settings(_Settings):
    kind: Literal["conv5"]
    dropout: float = Field(0.5, ge=0, lt=1)

    def build(self, image_size: int) -> Backbone:
        return Conv5(self.width, image_size, self.dropout)


class ResNet12Settings(_Settings):
    kind: Literal["resnet12"]
    ten: bool = False

    def build(self, image_size: int) -> Backbone:
        return ResNet12(self.width, ten=self.ten)


# The backbones that train, by the `kind` that recipes name them with.
Trainable: TypeAlias = Conv5Settings | ResNet12Settings
