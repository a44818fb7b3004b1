"""ViTCN: "Vision Transformer Contrastive Network for Reasoning".

A ViT encodes each panel. An inference branch reads the context and picks latent rules. A
perception branch sums rows and columns for each candidate, then subtracts what the candidates have
in common, given those rules. It is CoPINet with a ViT in place of the convolutional stem.

The paper gives no sizes and has no release. Patches of 8 and a width of 64 follow from its token
shape; four blocks of four heads are our choice, and the rest is CoPINet's. The paper flattens the
tokens, yet gives equation 4 a convolution: we put them back on their grid.

Axes: B puzzles, P 16 panels, K 8 candidates, N = B * P, C channels, H and W map sides,
S panel side, T tokens, D features, A latent attributes, R latent rules.
"""

from typing import Annotated, Literal

import torch
import torch.nn.functional as F
from einops import rearrange
from einops.layers.torch import Rearrange, Reduce
from pydantic import Field, PositiveInt
from pydantic.dataclasses import dataclass
from torch import Tensor, nn

from rpmlib.config import CHECKED
from rpmlib.models.blocks import (
    Outputs,
    ResidualBlock,
    Solver,
    TransformerBlock,
    as_ink,
    conv_bn,
    mlp,
    recorded_attention,
    ten_lines,
)


@dataclass(frozen=True, config=CHECKED)
class ContrastiveConfig:
    """Of all that follows the encoder, which is CoPINet's too."""

    image_size: PositiveInt = 96
    width: PositiveInt = 64
    kernel: PositiveInt = 3  # of the convolutions over rows and columns, and of h in equation 4
    attributes: PositiveInt = 10  # latent, as are the rules: neither are RAVEN's own
    rules: Annotated[int, Field(ge=2)] = 6
    sample: bool = False  # in training, draw one rule an attribute (Gumbel) in place of the softmax
    residual: bool = True  # residual blocks after each contrast, or single convolutions
    contrast: bool = True  # without it, h sees a candidate's own map in place of the sum of all
    inference: bool = True

    def __post_init__(self) -> None:
        if self.kernel % 2 == 0:
            raise ValueError(f"kernel {self.kernel} is not odd")


@dataclass(frozen=True, config=CHECKED)
class VitcnConfig(ContrastiveConfig):
    encoder: Literal["vit", "conv"] = "vit"
    patch: PositiveInt = 8
    blocks: PositiveInt = 4
    heads: PositiveInt = 4
    mlp_ratio: PositiveInt = 4

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.encoder == "conv" and self.patch % 2:
            raise ValueError(f"patch {self.patch} is odd, and the conv encoder halves it")
        if self.image_size % self.patch:
            raise ValueError(f"patch {self.patch} does not divide image_size {self.image_size}")
        if self.width % self.heads:
            raise ValueError(f"heads {self.heads} does not divide width {self.width}")


class ViT(nn.Module):
    """Equations 1 to 3, applied to each panel alone."""

    def __init__(self, config: VitcnConfig) -> None:
        super().__init__()
        p, width = config.patch, config.width
        self.side = config.image_size // p
        self.patches = Rearrange("n 1 (h i) (w j) -> n (h w) (i j)", i=p, j=p)
        self.embed = nn.Linear(p * p, width)
        self.class_token = nn.Parameter(0.02 * torch.randn(width))
        self.positions = nn.Parameter(0.02 * torch.randn(1 + self.side**2, width))
        self.blocks = nn.Sequential(
            *[TransformerBlock(width, config.heads, config.mlp_ratio) for _ in range(config.blocks)]
        )
        self.norm = nn.LayerNorm(width)

    def forward(self, panels_BPSS: Tensor) -> Tensor:
        """Return the patch tokens on their grid: (B, P, H, W, C)."""
        patches_NTC = self.embed(self.patches(as_ink(panels_BPSS)))
        class_N1C = self.class_token.expand(len(patches_NTC), 1, -1)
        tokens_NTC = torch.cat([class_N1C, patches_NTC], dim=1) + self.positions  # equation 1
        tokens_NTC = self.blocks(tokens_NTC.unsqueeze(1)).squeeze(1)  # equations 2 and 3
        return rearrange(
            self.norm(tokens_NTC[:, 1:]), "(b p) (h w) c -> b p h w c", p=16, h=self.side
        )


class ConvStem(nn.Sequential):
    """In place of the ViT: two convolutions that arrive at the same grid and width."""

    def __init__(self, config: VitcnConfig) -> None:
        p, half = config.patch, (config.width + 1) // 2
        super().__init__(
            conv_bn(1, half, max(7, p - 1), p // 2),
            conv_bn(half, config.width, stride=2),
            Rearrange("(b p) c h w -> b p h w c", p=16),
        )

    def forward(self, panels_BPSS: Tensor) -> Tensor:
        return super().forward(as_ink(panels_BPSS))


class LineSums(nn.Module):
    """Sum the panels of each row, convolve, and sum the rows; add the same for columns.

    Sums forget order, so swapping two rows changes nothing.
    """

    def __init__(self, config: ContrastiveConfig, with_candidates: bool) -> None:
        super().__init__()
        self.lines = 10 if with_candidates else 2
        self.directions = nn.ModuleList(
            conv_bn(config.width, config.width, config.kernel) for _ in range(2)
        )

    def forward(self, maps_BPHWC: Tensor) -> Tensor:
        """Return (B, K, H, W, C) or, from the complete rows and columns alone, (B, 1, H, W, C)."""
        totals = []
        for i, direction in enumerate(self.directions):
            sums = ten_lines(maps_BPHWC, lambda abc: abc[0] + abc[1] + abc[2], columns=i == 1)
            lines = direction(rearrange(sums[:, : self.lines], "b l h w c -> (b l) c h w"))
            lines = rearrange(lines, "(b l) c h w -> b l h w c", l=self.lines)
            given = lines[:, :1] + lines[:, 1:2]
            totals.append(given if self.lines == 2 else given + lines[:, 2:])
        return totals[0] + totals[1]


class Inference(nn.Module):
    """From the context alone, a distribution over latent rules for each latent attribute."""

    def __init__(self, config: ContrastiveConfig) -> None:
        super().__init__()
        self.attributes, self.sample = config.attributes, config.sample
        self.lines = LineSums(config, with_candidates=False)
        self.logits = nn.Linear(config.width, config.attributes * config.rules)

    def forward(self, maps_BPHWC: Tensor) -> Tensor:
        """Return (B, A, R) probabilities."""
        pooled_BC = self.lines(maps_BPHWC).mean((1, 2, 3))
        logits_BAR = self.logits(pooled_BC).unflatten(1, (self.attributes, -1))
        if not self.sample:
            return logits_BAR.softmax(-1)
        if self.training:
            return F.gumbel_softmax(logits_BAR, hard=True)
        return F.one_hot(logits_BAR.argmax(-1), logits_BAR.shape[-1]).to(logits_BAR.dtype)


class Contrast(nn.Module):
    """Equation 4: take from each candidate what all of them share, given the rules."""

    def __init__(self, config: ContrastiveConfig, width: int) -> None:
        super().__init__()
        self.across = config.contrast
        if config.inference:
            self.condition = mlp(config.width, config.width, config.width)
        self.h = conv_bn(width + config.width * config.inference, width, config.kernel, relu=False)

    def forward(self, x_BKHWC: Tensor, rule_BC: Tensor | None) -> Tensor:
        seen = x_BKHWC.sum(1, keepdim=True) if self.across else x_BKHWC
        if rule_BC is not None:
            rule = self.condition(rule_BC)[:, None, None, None].expand(*seen.shape[:-1], -1)
            seen = torch.cat([seen, rule], dim=-1)
        common = self.h(rearrange(seen, "b k h w c -> (b k) c h w"))
        return x_BKHWC - rearrange(common, "(b k) c h w -> b k h w c", b=len(seen))


class Contrastive(Solver):
    """The two branches, on an encoder's maps of this side."""

    def __init__(self, config: ContrastiveConfig, encoder: nn.Module, side: int) -> None:
        super().__init__()
        self.config, self.side = config, side
        self.image_size = config.image_size
        self.feature_size, self.panel_feature_size = 4 * config.width, side * side * config.width
        self.compares_candidates = config.contrast
        self.encoder = encoder
        if config.inference:
            self.inference = Inference(config)
            self.embed_rule = nn.Linear(config.rules, config.width, bias=False)
        self.perception = LineSums(config, with_candidates=True)
        widths = (config.width, 2 * config.width)
        self.contrasts = nn.ModuleList(Contrast(config, width) for width in widths)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                Rearrange("b k h w c -> (b k) c h w"),
                (ResidualBlock if config.residual else conv_bn)(width, 2 * width, stride=2),
                Rearrange("(b k) c h w -> b k h w c", k=8),
            )
            for width in widths
        )
        self.hidden = nn.Sequential(
            Reduce("b k h w c -> b k c", "mean"),
            nn.Linear(self.feature_size, self.feature_size),
            nn.ReLU(),
        )
        self.score = nn.Linear(self.feature_size, 1)

    def judge(self, maps_BPHWC: Tensor, for_inference_BPHWC: Tensor) -> Outputs:
        """Return (B, K) scores, the (B, K, D) last hidden layer, and each panel's map."""
        rule_BC = None
        if self.config.inference:
            rule_BC = self.embed_rule(self.inference(for_inference_BPHWC)).sum(1)
        x_BKHWC = self.perception(maps_BPHWC)
        for contrast, block in zip(self.contrasts, self.blocks, strict=True):
            x_BKHWC = block(contrast(x_BKHWC, rule_BC))
        features_BKD = self.hidden(x_BKHWC)
        return self.score(features_BKD).squeeze(-1), features_BKD, maps_BPHWC.flatten(2)


class Vitcn(Contrastive):
    Config = VitcnConfig
    title = "ViTCN"

    def __init__(self, config: VitcnConfig) -> None:
        encoder = ViT(config) if config.encoder == "vit" else ConvStem(config)
        super().__init__(config, encoder, config.image_size // config.patch)
        if config.encoder == "conv":
            self.attention_map = None  # type: ignore[assignment]

    def scores_and_all_features(self, panels_BPSS: Tensor) -> Outputs:
        maps_BPHWC = self.encoder(panels_BPSS)
        return self.judge(maps_BPHWC, maps_BPHWC)

    def attention_map(self, panels_BPSS: Tensor) -> Tensor:
        """Return (B, P, H, W): the attention each patch receives, averaged over all blocks."""
        with recorded_attention(self) as weights:
            self.encoder(panels_BPSS)
        received_NT = torch.cat(weights, dim=1).mean((1, 2, 3)) * weights[0].shape[-1]
        return rearrange(received_NT[:, 1:], "(b p) (h w) -> b p h w", p=16, h=self.side)
