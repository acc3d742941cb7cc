"""Runs programs in a process of their own."""

import subprocess
import sys
import textwrap


def python(*arguments, cwd=None):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, cwd=cwd)


def run_script(folder, source, *arguments):
    script = folder / "script.py"
    script.write_text(textwrap.dedent(source))
    return python("-m", "flowstone", "run", script, *arguments)
