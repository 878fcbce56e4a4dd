from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from feint.cli import main
from feint.data import spam_graph, train_stock_model

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared():
    """The folder of outside data, beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("the outside data is absent")
    return folder


@pytest.fixture(scope="session")
def spam():
    return spam_graph(300)


@pytest.fixture(scope="session")
def gcn(spam):
    return train_stock_model("gcn", spam)


@pytest.fixture
def command(capsys):
    """Runs `feint` in this process, and gives its exit code, output and errors."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code, *capsys.readouterr()

    return run
