"""A risk model that knows nothing of feint."""

from pathlib import Path

import torch
from torch_geometric.nn import SAGEConv


class Risk(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = torch.nn.BatchNorm1d(6, momentum=1.0)
        self.first, self.second = SAGEConv(6, 16), SAGEConv(16, 1)

    def forward(self, x, edge_index):
        hidden = self.first(self.scale(x), edge_index).relu()
        return self.second(hidden, edge_index).squeeze(1).sigmoid()


def trained(name):
    model = Risk()
    model.load_state_dict(torch.load(Path(__file__).with_name(f"{name}.pt")))
    return model.eval()


def last_week():
    return trained("last_week")


def this_week():
    return trained("this_week")
