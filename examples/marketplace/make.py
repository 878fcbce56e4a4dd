"""Makes up a marketplace's tables, and trains last week's and this week's risk model on them."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch
from model import Risk

import feint

SIZE = 1500
random, folder = np.random.default_rng(0), Path(__file__).parent
fraud = random.random(SIZE) < 0.25
accounts = pd.DataFrame(
    {
        "id": [f"acct-{number:04}" for number in range(SIZE)],
        "age_days": random.gamma(2, np.where(fraud, 110, 200)).astype(int),
        "orders": random.poisson(np.where(fraud, 5, 6)),
        "refund_rate": random.beta(np.where(fraud, 3, 2), 8).round(4),
        "plan": np.where(random.random(SIZE) < np.where(fraud, 0.8, 0.6), "free", "paid"),
        "verified": np.where(random.random(SIZE) < np.where(fraud, 0.15, 0.35), "yes", "no"),
        "fraud": fraud.astype(int),
    }
)
ends = np.sort(random.integers(SIZE, size=(6 * SIZE, 2)))
alike = (fraud[ends[:, 0]] == fraud[ends[:, 1]]) | (random.random(len(ends)) < 0.2)
ends = np.unique(ends[alike & (ends[:, 0] != ends[:, 1])], axis=0)
(folder / "graph").mkdir(exist_ok=True)
accounts.to_csv(folder / "graph/nodes.csv", index=False)
trades = pd.DataFrame(accounts.id.to_numpy()[ends], columns=["source", "target"])
trades.to_csv(folder / "graph/edges.csv", index=False)

data = feint.load_graph(folder / "graph", label="fraud")
for name, epochs in [("last_week", 25), ("this_week", 150)]:
    torch.manual_seed(0)
    model = Risk()
    optimiser = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(epochs):
        optimiser.zero_grad()
        risks = model(data.x, data.edge_index)[data.train_mask]
        torch.nn.functional.binary_cross_entropy(risks, data.y[data.train_mask].float()).backward()
        optimiser.step()
    torch.save(model.state_dict(), folder / f"{name}.pt")
