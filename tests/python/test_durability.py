"""The order in which saves reach the disk, which decides what a power cut leaves."""

import subprocess

from launching import run_script

# Preloaded, this logs each call to stderr.
SPY = r"""
#include <dlfcn.h>
#include <stdio.h>
#include <filesystem>
#include <string>

#define REAL(name) reinterpret_cast<decltype(&name)>(dlsym(RTLD_NEXT, #name))

extern "C" int fsync(int file) {
  const auto path = std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(file));
  fprintf(stderr, "spy|sync|%s|\n", path.c_str());
  return REAL(fsync)(file);
}
extern "C" int rename(const char* from, const char* to) noexcept {
  fprintf(stderr, "spy|rename|%s|%s\n", from, to);
  return REAL(rename)(from, to);
}
extern "C" int unlink(const char* path) noexcept {
  fprintf(stderr, "spy|remove|%s|\n", path);
  return REAL(unlink)(path);
}
"""

TRAINING = """
import sys
import tensorflow as tf

w = tf.Variable([1.0, 2.0])
saver = tf.train.Saver(max_to_keep=1)
with tf.Session() as sess:
    sess.run(w.initializer)
    for step in 1, 2:
        saver.save(sess, sys.argv[1] + "/model", step)
"""


def test_a_checkpoint_is_on_the_disk_before_the_last_one_goes(tmp_path, monkeypatch):
    spy, folder = tmp_path / "spy.so", str(tmp_path.resolve() / "saved")
    compiler = ["c++", "-std=c++17", "-shared", "-fPIC", "-o", spy, "-x", "c++", "-"]
    subprocess.run(compiler, input=SPY, text=True, check=True)
    (tmp_path / "saved").mkdir()
    monkeypatch.setenv("LD_PRELOAD", str(spy))
    process = run_script(tmp_path, TRAINING, folder)
    assert process.returncode == 0, process.stderr
    calls = [line.split("|")[1:] for line in process.stderr.splitlines() if f"|{folder}" in line]

    synced, named, lasting, pruned = set(), set(), set(), set()
    new = {"model-2.data-00000-of-00001", "model-2.index"}
    for call, *paths in calls:
        path, target = (each.removeprefix(folder).lstrip("/") for each in paths)
        if call == "sync" and not path:
            lasting |= named
        elif call == "sync":
            synced.add(path)
        elif call == "rename":
            assert path in synced, f"{target} is named before it is written"
            synced.remove(path)
            if target == "checkpoint" and named & new:
                assert new <= lasting
                lasting.discard(target)
            named.add(target)
        elif path in named:
            assert {*new, "checkpoint"} <= lasting, f"{path} goes too early"
            pruned.add(path)
    assert pruned == {"model-1.data-00000-of-00001", "model-1.index", "model-1.meta"}
