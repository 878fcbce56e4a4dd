from feint.data import spam_graph
from feint.paper import figures, trials


def test_reproduce_stops_resumes_and_writes_everything(command, tmp_path, monkeypatch):
    ran, real_audit = [], trials.audit

    def audit(*arguments, **options):
        ran.append(options["attacks"][0].name)
        if len(ran) == 4:
            raise KeyboardInterrupt
        return real_audit(*arguments, **options)

    monkeypatch.setattr(trials, "load_benchmark", lambda *_: spam_graph(120))
    monkeypatch.setattr(trials, "audit", audit)
    monkeypatch.setattr(figures, "_BACKGROUND_NODES", 60)
    options = "reproduce", "--quick", "--epochs", 1, "--out", tmp_path
    assert command(*options)[0] != 0
    code, out, _ = command(*options)
    assert code == 0
    assert len(ran) == len(trials.all_trials()) + 2  # The stopped one, and Figure 3's.
    assert out.startswith((tmp_path / "tables.md").read_text())
    assert "(70.8)" in out and "without the prior" in out
    assert all((tmp_path / f"figure{n}.png").read_bytes()[1:4] == b"PNG" for n in (2, 3))
