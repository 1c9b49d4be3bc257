"""Every example, and every code block of the README, the manual and the docstrings, runs."""

import doctest
import re
import runpy
from pathlib import Path

import pytest

import fastreg as fr

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


@pytest.fixture(autouse=True)
def _scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_the_code_on_a_page_runs_in_order(page):
    exec(compile("\n".join(blocks(page)), page, "exec"), {"__name__": "page"})


@pytest.mark.parametrize("script", sorted((ROOT / "examples").glob("*.py")), ids=lambda s: s.name)
def test_an_example_runs_and_answers(script, capsys):
    runpy.run_path(script, run_name="__main__")
    assert capsys.readouterr().out


DOCUMENTED = {
    name: value
    for module in (fr, fr.losses, fr.penalties)
    for name in module.__all__
    if ">>>" in ((value := getattr(module, name)).__doc__ or "")
}


@pytest.mark.parametrize("name", DOCUMENTED)
def test_a_docstring_shows_what_happens(name):
    test = doctest.DocTestParser().get_doctest(DOCUMENTED[name].__doc__, {}, name, None, 0)
    assert not doctest.DocTestRunner().run(test).failed
