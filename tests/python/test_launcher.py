"""`flowstone run` with modules and notebooks, and `flowstone check`."""

import json
import textwrap

import pytest

from flowstone import cli
from launching import python


def write_notebook(path, *sources):
    cells = [{"cell_type": "markdown", "source": ["tf.prose"]}]
    cells += [{"cell_type": "code", "source": source.splitlines(True)} for source in sources]
    path.write_text(json.dumps({"nbformat": 4, "cells": cells}), encoding="utf-8-sig")


def test_module_runs_as_under_python(tmp_path):
    (tmp_path / "pack").mkdir()
    (tmp_path / "pack/__init__.py").write_text("import tensorflow as tf")
    (tmp_path / "pack/__main__.py").write_text(
        "import sys\nfrom . import tf\n"
        "print(__name__, tf.__name__, sys.argv[0] == __file__, sys.argv[1:])"
    )
    process = python("-m", "flowstone", "run", "-m", "pack", "-m", "--", "x", cwd=tmp_path)
    assert process.stdout == "__main__ flowstone True ['-m', '--', 'x']\n", process.stderr
    process = python("-m", "flowstone", "run", "-m", "absent.inner", cwd=tmp_path)
    assert (process.returncode, process.stderr) == (
        2,
        "flowstone run: no module named absent.inner\n",
    )


def test_notebook_runs_without_its_magics(tmp_path):
    write_notebook(
        tmp_path / "a.ipynb",
        "%matplotlib inline\nimport tensorflow as tf\nfrom __future__ import division\ntf.add?",
        "%%bash\necho don't",
        "%%time\nif True:\n    !touch made \\\n  too\n    %time x = (7\n% 4)",
        "print(x, '''\n!text''', open('a.ipynb').name)\n1 / 0",
        "print('not reached')",
    )
    process = python("-m", "flowstone", "run", tmp_path / "a.ipynb")
    assert process.stdout == "3 \n!text a.ipynb\n", process.stderr
    assert process.stderr.count(": skipped ") == 5
    assert 'a.ipynb:cell 5", line 3, in <module>\n    1 / 0' in process.stderr
    assert process.stderr.count("File ") == 1
    assert process.returncode == 1
    assert not (tmp_path / "made").exists()


@pytest.fixture
def check(tmp_path, capsys, monkeypatch):
    def check_folder():
        monkeypatch.chdir(tmp_path)
        return cli.main(["check", "."]), capsys.readouterr().out.replace("./", "").splitlines()

    return check_folder


def test_check_follows_aliases_and_scopes(tmp_path, check):
    source = """\
        def early():
            return flow.no_a
        import tensorflow as flow
        from tensorflow.python.ops import array_ops as ops, no_b
        from . import tensorflow as mine
        nn = flow.nn
        nn.relu(ops.no_c(mine.no, flow.GraphKeys.NO_D))
        flow.app.flags.FLAGS.rate, flow.float32.max
        def shadows(nn):
            ops = []
            return nn.no, ops.append, [flow.no for flow in ops]
        flow.keras.layers.Dense(3), tf.GradientTape()
        from tensorflow.examples.tutorials.mnist import input_data
        open("ran", "w"), "\\d"
    """
    (tmp_path / "a.py").write_text(textwrap.dedent(source))
    (tmp_path / "b.py").write_text("\nprint 'old'")
    write_notebook(tmp_path / "c.ipynb", "!ls\nimport tensorflow as t", "x = (", "\nt.nn.no_e")
    (tmp_path / "d.ipynb").write_text("[]")
    status, lines = check()
    assert status == 1
    assert [line.partition(": cannot")[0] for line in lines] == [
        "a.py:2: tf.no_a is missing",
        "a.py:4: tf.python.ops.no_b is missing",
        "a.py:7: tf.GraphKeys.NO_D is missing",
        "a.py:7: tf.python.ops.array_ops.no_c is missing",
        "a.py:12: tf.GradientTape is refused",
        "a.py:12: tf.keras.layers.Dense is refused",
        "b.py:2",
        "c.ipynb:cell 3:1",
        "c.ipynb:cell 4:2: tf.nn.no_e is missing",
        "d.ipynb",
        "10 problems in 4 files",
    ]
    assert not (tmp_path / "ran").exists()


def test_check_passes_a_clean_project_but_not_an_empty_one(tmp_path, check):
    assert check() == (1, [])
    (tmp_path / "a.py").write_text("import tensorflow.compat.v1 as tf\ntf.compat.v1.train.Saver")
    assert check() == (0, ["0 problems in 1 file"])
