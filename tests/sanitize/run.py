"""Runs tests on a sanitized build: run.py address|thread [PYTEST ARGUMENTS].

`make sanitize` builds build/address and build/thread first. Arguments replace the usual tests.
"""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
THREADED = [
    "checkpoint_files::test_reading_while_two_threads_overwrite",
    "dataset_threads",
    "datasets",
    "long_runs::test_any_wait_ends_by_timeout_signal_or_close",
    "long_runs::test_threads_run_new_shapes_while_the_graph_grows_and_weights_change",
    "profile",
    "py_func",
    "queue_pipelines",
    "queues",
    "row_blocks",
    "session",
    "shared_state",
    "variable_order",
]
TESTS = {
    "address": [
        "op_table",
        "changing_shapes",
        "fusion",
        "fuzz_findings",
        "page_ends",
        "random_expressions",
        "random_programs",
        *THREADED,
    ],
    "thread": THREADED,
}


def stage_package(build):
    """A copy of the package around the sanitized extension, so that the usual one stays."""
    package = build / "python/flowstone"
    shutil.rmtree(package, ignore_errors=True)
    shutil.copytree(ROOT / "python/flowstone", package, ignore=shutil.ignore_patterns("*.so"))
    for built in [*build.glob("_engine.*.so"), build / "generated/_messages.binpb"]:
        shutil.copy(built, package)
    return package.parent


def passes(command, options="", **environment):
    """Reports go to files, or pytest would swallow them, as would a test that expects a failure."""
    with tempfile.TemporaryDirectory() as reports:
        # Tests ask for more memory than there is, and expect an error.
        options += f" log_path={reports}/report allocator_may_return_null=1"
        environment |= {
            "ASAN_OPTIONS": options,
            "UBSAN_OPTIONS": f"{options} print_stacktrace=1",
            "TSAN_OPTIONS": f"{options} die_after_fork=0",
        }
        status = subprocess.run(command, cwd=ROOT, env=os.environ | environment).returncode
        texts = [report.read_text(errors="replace") for report in Path(reports).iterdir()]
    findings = [text for text in texts if "SUMMARY: " in text]
    print(*findings, sep="\n", end="", flush=True)
    return status == 0 and not findings


def main(kind, *arguments):
    build = ROOT / "build" / kind
    programs = [] if arguments else ["engine_tests", "api_tests"]
    results = [passes([build / program, "--gtest_brief=1"]) for program in programs]
    files = [re.sub(r"^\w+", r"tests/python/test_\g<0>.py", name) for name in TESTS[kind]]
    results.append(
        passes(
            [build / "sanitize/sanitized_python", "-m", "pytest", "-q", *(arguments or files)],
            "detect_leaks=0",  # Python and NumPy do not free everything when they exit
            PYTHONPATH=f"{stage_package(build)}:{sysconfig.get_path('purelib')}",
            OPENBLAS_NUM_THREADS="1",  # ThreadSanitizer cannot see how its threads meet
        )
    )
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
