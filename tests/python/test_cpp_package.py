"""Installs the C++ library, and builds and runs examples/cpp against it as an outside project."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import flowstone as tf
from manual import samples

BUILD = os.environ.get("FLOWSTONE_BUILD")
EXAMPLES = Path(__file__).parents[2] / "examples" / "cpp"

pytestmark = pytest.mark.skipif(not BUILD, reason="FLOWSTONE_BUILD must name CMake's build folder")


def call(*command, text="", cwd=None):
    process = subprocess.run(command, input=text, capture_output=True, text=True, cwd=cwd)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    call("cmake", "--install", BUILD, "--component", "cpp", "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def add_the_manual(source):
    """Adds a program of the manual's samples, in order, to the project."""
    preamble, statements = "".join(samples("docs/cpp.md", "cpp")).split("\n\n", 1)
    report = "std::cout << logit << ' ' << logits.item<float>() << ' ' << value.item<float>();"
    (source / "app.cc").write_text(
        f"#include <iostream>\n{preamble}\nint main() {{\n{statements}{report}\n}}\n"
    )
    with (source / "CMakeLists.txt").open("a") as file:
        file.writelines(["add_executable(app app.cc)\n", *samples("docs/cpp.md", "cmake")])


@pytest.fixture(scope="module")
def programs(prefix, tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    source = shutil.copytree(EXAMPLES, folder / "source")
    add_the_manual(source)
    strict = "-DCMAKE_CXX_FLAGS=-Wall -Wextra -Wpedantic -Werror"
    call("cmake", "-S", source, "-B", folder, "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}", strict)
    call("cmake", "--build", folder)
    return folder


def test_the_package_shows_only_the_api(prefix):
    (library,) = prefix.glob("lib*/**/libflowstone.so")
    symbols = call("nm", "-DC", "--defined-only", library).splitlines()
    assert len(symbols) > 100
    assert [line for line in symbols if "flowstone::api::" not in line] == []
    assert "python" not in call("readelf", "-d", library).lower()
    headers = {f"flowstone/{path.name}": path for path in prefix.glob("include/flowstone/*")}
    assert "flowstone/flowstone.h" in headers
    for path in headers.values():
        included = re.findall(r"#include .(\S+\.h)", path.read_text())
        assert set(included) <= set(headers)


def test_python_reads_what_cpp_trained(programs, tmp_path):
    for _ in range(2):
        assert float(call(programs / "train_mlp", tmp_path).split()[-1]) > 0.97
    reader = tf.train.load_checkpoint(tmp_path)
    assert reader.get_tensor("global_step") == 1000
    assert reader.get_tensor("hidden/kernel/Adam_1").shape == (2, 64)
    events = [e for path in tmp_path.glob("events*") for e in tf.train.summary_iterator(path)]
    losses = {e.step: e.summary.value[0].simple_value for e in events if e.summary.value}
    assert sorted(losses) == list(range(1, 1001))
    assert losses[501] < losses[1] / 5
    assert any(event.graph_def for event in events)


def test_cpp_serves_what_python_trained(programs, tmp_path):
    model = str(tmp_path / "model")
    call(sys.executable, "-m", "flowstone", "run", EXAMPLES / "export_model.py", model)
    served = np.array(call(programs / "serve", model, text="0.5 -0.5\n0.9 0.8\n").split(), float)
    with tf.Graph().as_default(), tf.Session() as session:
        signature = tf.saved_model.load(session, ["serve"], model).signature_def["serving_default"]
        feeds = {signature.inputs["pair"].name: [[0.5, -0.5], [0.9, 0.8]]}
        np.testing.assert_allclose(
            served, session.run(signature.outputs["product"].name, feeds), rtol=1e-5
        )
    np.testing.assert_allclose(served, [-0.25, 0.72], atol=0.1)


def test_the_samples_of_the_manual(programs, tmp_path):
    call(sys.executable, "-c", samples("docs/models.md", "python")[0], cwd=tmp_path)
    call(sys.executable, "-m", "flowstone", "freeze", "export", "frozen.pb", cwd=tmp_path)
    saved, frozen, loss = map(float, call(programs / "app", cwd=tmp_path).split())
    assert saved == frozen == 21
    assert loss == pytest.approx(np.log(10), abs=0.01)
    assert tf.train.load_checkpoint(tmp_path / "logs/model").has_tensor("w/Adam")
