"""Compiles kernels that the double has recorded with NVIDIA's own NVRTC, which needs no GPU."""

import ctypes
import re
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

ARCHITECTURES = ("sm_80", "sm_90")
# Starting a compilation costs twice as much as a small kernel, so kernels share one.
BATCH = 32
OPTIONS_MARK = "// Not a cubin. Options:"


def errors_of(api: ctypes.CDLL, source: str, options: list[str]) -> str:
    """Empty if the source becomes machine code."""
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    if api.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"kernel.cu", 0, None, None):
        return "nvrtcCreateProgram failed"
    try:
        words = (ctypes.c_char_p * len(options))(*map(str.encode, options))
        status = api.nvrtcCompileProgram(program, len(options), words)
        if status == 0 and api.nvrtcGetCUBINSize(program, ctypes.byref(size)) == 0 and size.value:
            return ""
        api.nvrtcGetProgramLogSize(program, ctypes.byref(size))
        log = ctypes.create_string_buffer(size.value + 1)
        api.nvrtcGetProgramLog(program, log)
        return f"status {status}\n{log.value.decode()}"
    finally:
        api.nvrtcDestroyProgram(ctypes.byref(program))


def joined(sources: list[str]) -> str:
    """One source, with each in a namespace and under a name of its own."""
    parts = []
    for i, source in enumerate(sources):
        macros = ["run", *re.findall(r"^\s*#\s*define\s+(\w+)", source, re.MULTILINE)]
        parts += [f"#define run run{i}", f"namespace kernel{i} {{", source, "}"]
        parts += [f"#undef {macro}" for macro in macros]
    return "\n".join(parts)


def failures_of(library: Path, paths: list[Path], options: list[str]) -> list[str]:
    api = ctypes.CDLL(str(library))
    sources = [path.read_text() for path in paths]
    if not errors_of(api, joined(sources), options):
        return []
    errors = {path: errors_of(api, source, options) for path, source in zip(paths, sources)}
    return [f"{path} with {' '.join(options)}: {text}" for path, text in errors.items() if text]


def compile_all(library: Path, paths: list[Path], processes: int) -> list[str]:
    """Returns what went wrong. Each file's first line has the options that it was given."""
    groups: dict[tuple[str, ...], list[Path]] = {}
    for path in paths:
        options = path.read_text().partition("\n")[0].removeprefix(OPTIONS_MARK).split()
        others = tuple(word for word in options if not word.startswith("--gpu-architecture="))
        groups.setdefault(others, []).append(path)
    with ProcessPoolExecutor(processes) as pool:
        jobs = [
            pool.submit(
                failures_of, library, group[i : i + BATCH], [f"--gpu-architecture={name}", *others]
            )
            for others, group in groups.items()
            for i in range(0, len(group), BATCH)
            for name in ARCHITECTURES
        ]
        return [failure for job in jobs for failure in job.result()]
