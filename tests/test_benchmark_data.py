import pickle

import pytest

from feint import InputError
from feint.data import load_benchmark, planetoid


class Trap:
    def __init__(self, marker):
        self.marker = marker

    def __reduce__(self):
        return open, (str(self.marker), "w")


@pytest.mark.parametrize(
    ("name", "shape", "edges"),
    [
        ("Cora", (2708, 1433), 5278),
        ("citeseer", (3327, 3703), 4552),
        ("pubmed", (19717, 500), 44324),
    ],
)
def test_published_sizes(shared, name, shape, edges):
    data = load_benchmark(name, shared / "data/graphs/planetoid")
    assert (data.x.shape, data.num_edges // 2, data.test_mask.sum()) == (shape, edges, 1000)


@pytest.mark.parametrize("downloaded", [False, True])
def test_another_pickle_is_never_opened(tmp_path, monkeypatch, downloaded):
    (tmp_path / "ind.cora.allx").write_bytes(pickle.dumps(Trap(tmp_path / "ran")))
    monkeypatch.setattr(planetoid, "SOURCE", tmp_path.as_uri())
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    with pytest.raises(InputError, match=r"ind\.cora\.allx.*checksum"):
        load_benchmark("cora", None if downloaded else tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["ind.cora.allx"]


def test_a_download_is_cached(shared, tmp_path, monkeypatch):
    source = tmp_path / "source"
    monkeypatch.setattr(planetoid, "SOURCE", source.as_uri())
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    with pytest.raises(InputError, match="--data-dir"):
        load_benchmark("cora")
    source.symlink_to(shared / "data/graphs/planetoid/Cora/raw")
    load_benchmark("cora")
    source.unlink()
    assert load_benchmark("cora").num_nodes == 2708
