"""MXGNet (Wang, Jamnik and Lio, ICLR 2020): a multiplex graph between the cells of a row's panels.

Further axes: T nodes of the third panel, U nodes of an earlier one.
"""

from functools import partial
from typing import Annotated

import torch
from einops import rearrange
from pydantic import Field, PositiveInt
from pydantic.dataclasses import dataclass
from torch import Tensor, nn

from rpmlib.config import CHECKED, Rate
from rpmlib.models.baselines.parts import average, for_all_candidates, pool
from rpmlib.models.batch_norm import BatchNorm2d, FeatureNorm
from rpmlib.models.blocks import Outputs, ResidualBlock, Solver, as_ink, conv_bn, dense, ten_lines

LAYERS = 4  # of the multiplex


@dataclass(frozen=True, config=CHECKED)
class MxgnetConfig:
    image_size: Annotated[int, Field(gt=0, multiple_of=16)] = 80
    width: Annotated[int, Field(gt=0, multiple_of=LAYERS)] = 32
    hidden: PositiveInt = 256
    dropout: Rate = 0.5
    shared_edges: bool = False  # one edge network for both earlier panels, as the presets ask


class Edges(nn.Module):
    """Tell each node of a row's third panel about all the nodes of an earlier one."""

    def __init__(self, node: int, width: int) -> None:
        super().__init__()
        # A linear layer on two joined nodes, applied before they are paired.
        self.target, self.source = (nn.Linear(node, 2 * width, bias=False) for _ in range(2))
        self.first = nn.Sequential(FeatureNorm(2 * width), nn.ReLU())
        self.layers = nn.ModuleList(dense(2 * width // LAYERS, width // LAYERS) for _ in range(4))
        self.gate = nn.Linear(3 * width, 3 * LAYERS)

    def forward(self, targets_NTC: Tensor, sources_NUC: Tensor) -> Tensor:
        x = self.first(self.target(targets_NTC)[:, :, None] + self.source(sources_NUC)[:, None])
        parts = zip(self.layers, x.chunk(LAYERS, dim=-1), strict=True)
        edges_NTUC = torch.cat([layer(part) for layer, part in parts], dim=-1)
        pooled = torch.cat([edges_NTUC.sum(2), edges_NTUC.mean(2), edges_NTUC.amax(2)], dim=-1)
        gates = self.gate(pooled).sigmoid().unsqueeze(-1)
        return (gates * pooled.unflatten(-1, (3 * LAYERS, -1))).flatten(-2)


class Mxgnet(Solver):
    Config = MxgnetConfig
    title = "MXGNet"
    compares_candidates = order_sensitive = True  # it stacks the ten rows as channels
    tags: Tensor

    def __init__(self, config: MxgnetConfig) -> None:
        super().__init__()
        c, self.side = config.width, config.image_size // 16
        self.image_size, self.feature_size = config.image_size, config.hidden
        self.panel_feature_size, graph = c * self.side**2, 3 * c // 4
        self.encoder = nn.Sequential(
            conv_bn(1, c), pool(), ResidualBlock(c, c), ResidualBlock(c, c, stride=2)
        )
        self.nodes = nn.Sequential(conv_bn(c, c, 4, 2), conv_bn(c, c, 4, 2))
        self.register_buffer("tags", torch.eye(self.side**2), persistent=False)
        networks = 1 if config.shared_edges else 2
        self.edges = nn.ModuleList(Edges(c + self.side**2, c) for _ in range(networks))
        self.join = dense(6 * c, graph)
        self.spread = nn.Sequential(
            nn.ConvTranspose2d(graph, graph, 4, 2, 1, bias=False), BatchNorm2d(graph), nn.ReLU()
        )
        self.row = nn.Sequential(
            conv_bn(3 * c, 4 * c, relu=False),
            ResidualBlock(4 * c, 4 * c, stride=2),
            ResidualBlock(4 * c, 4 * c),
        )
        self.row_with_graph = ResidualBlock(4 * c + graph, 2 * c, stride=2)
        self.hidden = nn.Sequential(
            conv_bn(20 * c, 4 * c, 1, relu=False),
            *(ResidualBlock(4 * c, 4 * c) for _ in range(2)),
            average(),
            dense(4 * c, config.hidden),
        )
        self.score = nn.Sequential(nn.Dropout(config.dropout), nn.Linear(config.hidden, 8))

    def graph(self, nodes_BPTC: Tensor) -> Tensor:
        """Return a map for each of the ten rows: (B * L, C, H, W)."""
        tags = self.tags.to(nodes_BPTC.dtype).expand(*nodes_BPTC.shape[:2], -1, -1)
        rows = ten_lines(torch.cat([nodes_BPTC, tags], dim=-1), partial(torch.stack, dim=2))
        first, second, third = rows.flatten(0, 1).unbind(1)
        told = [self.edges[0](third, first), self.edges[-1](third, second)]
        joined_NTC = self.join(torch.cat(told, dim=-1))
        return self.spread(rearrange(joined_NTC, "n (h w) c -> n c h w", h=self.side))

    def scores_and_all_features(self, panels_BPSS: Tensor) -> Outputs:
        maps = self.encoder(as_ink(panels_BPSS))
        nodes_BPTC = rearrange(self.nodes(maps), "(b p) c h w -> b p (h w) c", p=16)
        maps_BPHWC = rearrange(maps, "(b p) c h w -> b p h w c", p=16)
        stacked = ten_lines(maps_BPHWC, partial(torch.cat, dim=-1))
        rows = self.row(rearrange(stacked, "b l h w c -> (b l) c h w"))
        rows = self.row_with_graph(torch.cat([rows, self.graph(nodes_BPTC)], dim=1))
        features_BD = self.hidden(rearrange(rows, "(b l) c h w -> b (l c) h w", l=10))
        return self.score(features_BD), for_all_candidates(features_BD), nodes_BPTC.flatten(2)
