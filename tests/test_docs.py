"""The manual's Python runs as written. The blocks of a page share their names."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text())], ids=lambda p: p.name
)
def test_a_pages_code_runs(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(BLOCK.findall(page.read_text())), {})
    assert capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_tutorials_commands_run(command, tmp_path, monkeypatch):
    text = (ROOT / "docs/tutorial.md").read_text()
    shutil.copytree(ROOT / "examples/marketplace", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    assert (tmp_path / "feint.toml").read_text() in text
    for block in re.findall(r"^```sh\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        for program, *arguments in map(shlex.split, block.splitlines()):
            if program == "python":
                subprocess.run([sys.executable, *arguments], check=True)
                continue
            code, out, errors = command(*arguments)
            assert code == 0, errors
    assert "are proved safe" in out
    evasions = json.loads((tmp_path / "this/report.json").read_text())["targets"]
    rows = [fake["row"] for entry in evasions for fake in entry["fakes"]]
    assert rows and all(row.get("age_days", 0) <= 365 and "verified" not in row for row in rows)
    assert all(row["plan=free"] == 1 and "plan=paid" not in row for row in rows)
