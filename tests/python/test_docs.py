"""Runs the manual's samples and follows its links. test_cpp_package.py runs the C++ samples."""

import json
import re
import runpy
import shlex

import numpy as np
import pytest

from launching import python, run_script
from manual import PAGES, ROOT, pages_with, prose, read, samples


def test_list_of_ops_is_current():
    page = runpy.run_path(str(ROOT / "docs/list_ops.py"))["page"]()
    assert read("docs/ops.md") == page, "run `make docs`"


@pytest.mark.parametrize("page", pages_with("python"))
def test_python_samples_print_what_their_comments_say(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", f"{ROOT}/python:{ROOT}/tests/python")
    source = "".join(samples(page, "python"))
    process = run_script(tmp_path, source)
    assert process.returncode == 0, process.stderr
    assert process.stdout.splitlines() == re.findall(r"^ *print\(.*\)  # (.*)$", source, re.M)


def commands(page):
    """Those of flowstone itself, less the ones that need a launcher or a GPU."""
    lines = "".join(samples(page, "sh")).splitlines()
    return [shlex.split(line, comments=True) for line in lines if line.startswith("flowstone ")]


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)])
def test_commands_run(page, tmp_path):
    (script,) = samples("README.md", "python")
    script = script.replace("import flowstone", "import tensorflow")
    (tmp_path / "my_project").mkdir()
    (tmp_path / "my_project/train.py").write_text(script)
    (tmp_path / "train.py").write_text(script)
    notebook = {"nbformat": 4, "cells": [{"cell_type": "code", "source": script}]}
    (tmp_path / "lesson.ipynb").write_text(json.dumps(notebook))
    np.save(tmp_path / "x.npy", [[1.0, 2.0]])
    if page == "docs/command-line.md":
        assert python("-c", samples("docs/models.md", "python")[0], cwd=tmp_path).returncode == 0
    for command in commands(page):
        process = python("-m", *command, cwd=tmp_path)
        assert process.returncode == 0, (command, process.stderr)
        assert command[1] != "run" or process.stdout == "3.0\n"


def test_the_make_targets_exist():
    named = re.findall(
        r"(?:`|^)make ([a-z][\w-]*)(?=`| +[#A-Z]|$)", "".join(map(read, PAGES)), re.M
    )
    assert "demo" in named
    assert set(named) <= set(re.findall(r"^([\w-]+):", read("Makefile"), re.M))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https://)([^)#]*)#?([^)]*)\)", prose(page)):
        target = (ROOT / page).parent / path if path else ROOT / page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    assert sorted(re.findall(r"^\| \[.*?\]\((.*?)\)", read("README.md"), re.M)) == PAGES[1:]


def test_the_example_of_an_op_is_in_the_source():
    (entry,) = samples("docs/architecture.md", "cpp")
    assert " ".join(entry.split()) in " ".join(read("src/ops/unary.cc").split())


def test_layers_include_only_those_that_the_architecture_allows():
    rows = re.findall(r"^\| `src/(\w+)/` \| (.*?) \|", read("docs/architecture.md"), re.M)
    assert {layer for layer, _ in rows} == {path.name for path in (ROOT / "src").iterdir()}
    allowed = {}
    for layer, uses in rows:
        allowed[layer] = {layer}.union(*(allowed[used] for used in re.findall(r"\w+", uses)))
    for layer in allowed:
        for path in (ROOT / "src" / layer).rglob("*.[ch]*"):
            included = re.findall(r'#include "(\w+)/', path.read_text(encoding="utf-8"))
            assert set(included) & set(allowed) <= allowed[layer], path
