import re
from pathlib import Path

import foredose

DOCS = Path(__file__).parents[1] / "docs"


def example(page, language):
    return re.search(f"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)[1]


def test_the_python_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(example("models.md", "python"), {})
    assert "parotid mean" in capsys.readouterr().out
    assert (tmp_path / "template.xml").exists()


def test_the_protocol_example_loads(tmp_path):
    (tmp_path / "p.toml").write_text(example("formats.md", "toml"))
    assert foredose.load_protocol(tmp_path / "p.toml").organs[0].words == "left parotid"
