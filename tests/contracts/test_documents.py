"""Every example, and every code block of the README, the manual and the docstrings, runs."""

import doctest
import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import fastreg as fr
from fastreg import plot

ROOT = Path(__file__).parents[2]
WALKTHROUGHS = ROOT / "docs" / "walkthroughs.md"
PAGES = [ROOT / "README.md", *sorted(set((ROOT / "docs").glob("*.md")) - {WALKTHROUGHS})]


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


@pytest.fixture(autouse=True)
def _scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    monkeypatch.setattr(plt, "show", lambda: plt.gcf().canvas.draw())
    yield
    plt.close("all")


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_the_code_on_a_page_runs_in_order_and_prints_what_it_shows(page, capsys):
    exec(compile("\n".join(blocks(page)), page, "exec"), {"__name__": "page"})
    printed, text = " ".join(capsys.readouterr().out.split()), page.read_text(encoding="utf-8")
    for shown in re.findall(r"^```\n\n```text\n(.*?)^```", text, re.S | re.M):
        assert " ".join(shown.split()) in printed


@pytest.mark.parametrize(
    "block", blocks(WALKTHROUGHS), ids=lambda b: re.findall(r"(\w+)\.png", b)[0]
)
def test_a_walkthrough_reaches_a_table_and_a_picture_in_under_15_lines(
    block, shared, tmp_path, capsys
):
    for file in shared.iterdir():
        (tmp_path / file.name).symlink_to(file)
    exec(block, {"__name__": "page"})
    assert len(block.splitlines()) < 15
    assert "intercept" in capsys.readouterr().out
    assert list(tmp_path.glob("*.png"))


def test_the_manuals_pictures_can_be_redrawn(tmp_path):
    folder = ROOT / "docs" / "images"
    runpy.run_path(folder / "draw.py")
    assert {f.name for f in tmp_path.glob("*.png")} == {f.name for f in folder.glob("*.png")}


@pytest.mark.parametrize("script", sorted((ROOT / "examples").glob("*.py")), ids=lambda s: s.name)
def test_an_example_runs_and_answers(script, capsys, request):
    if '"shared"' in script.read_text(encoding="utf-8"):
        request.getfixturevalue("shared")
    runpy.run_path(script, run_name="__main__")
    assert capsys.readouterr().out


def test_the_returns_to_schooling_are_cards_in_under_20_lines(shared, capsys):
    runpy.run_path(script := ROOT / "examples" / "schooling.py")
    assert "educ & 0.075{***} & 0.132{**} " in capsys.readouterr().out
    assert len(script.read_text(encoding="utf-8").splitlines()) < 20


DOCUMENTED = {
    f"{module.__name__}.{name}": value
    for module in (fr, fr.losses, fr.penalties, fr.basis, plot)
    for name in module.__all__
    if ">>>" in ((value := getattr(module, name)).__doc__ or "")
}


@pytest.mark.parametrize("name", DOCUMENTED)
def test_a_docstring_shows_what_happens(name):
    test = doctest.DocTestParser().get_doctest(DOCUMENTED[name].__doc__, {}, name, None, 0)
    assert not doctest.DocTestRunner().run(test).failed
