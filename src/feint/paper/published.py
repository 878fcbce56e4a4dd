"""The accuracies that the paper reports, in percent."""

# For one, two and three fakes.
TABLE_1 = {
    name: {"citeseer": citeseer, "cora": cora, "pubmed": pubmed}
    for name, citeseer, cora, pubmed in [
        ("random-wiring", (70.2, 69.9, 69.1), (81.1, 80.8, 80.2), (79.0, 78.4, 77.2)),
        ("node+rand", (68.2, 66.7, 63.1), (78.2, 77.4, 75.8), (74.4, 73.6, 70.9)),
        ("rand+edge", (68.8, 67.2, 64.4), (78.8, 77.9, 76.3), (75.3, 74.2, 71.5)),
        ("rand+nettack", (68.7, 67.2, 65.3), (79.2, 78.1, 77.6), (76.0, 75.3, 73.4)),
        ("node+nettack", (65.3, 60.9, 55.2), (75.5, 72.3, 69.6), (71.2, 64.9, 59.9)),
        ("nipa", (69.1, 67.3, 65.9), (80.9, 79.2, 77.8), (77.4, 75.3, 74.0)),
        ("node+nipa", (68.2, 63.6, 61.1), (77.4, 74.8, 71.4), (75.7, 71.2, 68.2)),
        ("g-nia", (65.7, 59.1, 55.3), (75.2, 73.1, 69.3), (70.2, 64.2, 57.2)),
        ("afgsm", (65.2, 59.4, 54.8), (74.6, 71.2, 66.3), (71.5, 66.2, 59.3)),
        ("ga2c", (62.6, 57.6, 51.8), (70.8, 66.2, 57.1), (61.3, 53.3, 52.8)),
    ]
}

# For three fakes.
TABLE_3 = {
    "whole": {"citeseer": 51.8, "cora": 57.1, "pubmed": 52.8},
    "without Gumbel sampling": {"citeseer": 55.1, "cora": 69.5, "pubmed": 58.3},
    "accuracy reward": {"citeseer": 56.4, "cora": 71.3, "pubmed": 59.8},
    "without the prior": {"citeseer": 51.6, "cora": 57.2, "pubmed": 53.1},
}
