"""The test double of CUDA refuses what a card would. Nothing here involves flowstone."""

import ctypes
import os
import signal
import subprocess
import sys
from ctypes import byref, c_size_t, c_void_p
from pathlib import Path

import numpy as np
import pytest

DRIVER = Path(os.environ.get("FLOWSTONE_BUILD", "build"), "cuda_double/libcuda.so.1").absolute()
pytestmark = pytest.mark.skipif(not DRIVER.exists(), reason="the double needs CUDA's headers")

INVALID_VALUE, OUT_OF_MEMORY, INVALID_CONTEXT = 1, 2, 201
ILLEGAL_ADDRESS, MISALIGNED_ADDRESS, LAUNCH_FAILED = 700, 716, 719
CAPTURE_UNSUPPORTED, CAPTURE_INVALIDATED = 900, 901

IMAGE = b"""// Not a cubin. Options: --gpu-architecture=sm_90
struct Arguments { int* x; long which; };
struct __align__(16) Four { int v[4]; };
extern "C" __global__ void __launch_bounds__(128) run(Arguments a) {
  __shared__ int shared[64];
  const int t = threadIdx.x;
  if (a.which == 0) {
    int sum = t;
    for (int d = 16; d > 0; d /= 2) sum += __shfl_xor_sync(~0U, sum, d);
    shared[t] = sum + __shfl_down_sync(~0U, t, 1);
    __syncthreads();
    a.x[t] = shared[63 - t];
  }
  if (a.which == 1) a.x[t + 1] = 0;
  if (a.which == 2) *(Four*)a.x = *(Four*)(a.x + 6);
  if (a.which == 3 && t < 5) __syncthreads();
  if (a.which == 4 && t < 5) a.x[t] = __shfl_xor_sync(~0U, t, 1);
  if (a.which == 5) shared[t + 1] = 0;
  if (a.which == 6) a.x[t] = shared[t];
  if (a.which == 7) a.x[t] = t == 0 ? 0 : a.x[t - 1] + 1;
}
"""


class Card:
    """A stream, the kernel above and room for 64 integers."""

    def __init__(self):
        self.driver = ctypes.CDLL(str(DRIVER))
        self.do("cuInit", 0)
        self.context = self.make("cuDevicePrimaryCtxRetain", 0)
        self.do("cuCtxSetCurrent", self.context)
        self.stream = self.make("cuStreamCreate", 1)
        self.kernel = self.make("cuModuleGetFunction", self.make("cuModuleLoadData", IMAGE), b"run")
        self.x = self.make("cuMemAlloc_v2", c_size_t(256))

    def status(self, name, *arguments):
        return getattr(self.driver, name)(*arguments)

    def do(self, name, *arguments):
        assert self.status(name, *arguments) == 0, name

    def make(self, name, *arguments):
        made = c_void_p()
        self.do(name, byref(made), *arguments)
        return made

    def launch(self, which, address=None, grid=(1, 1, 1), threads=64):
        argument = (c_size_t * 2)(address or self.x.value, which)
        table = (c_void_p * 1)(ctypes.addressof(argument))
        shape = (*grid, threads, 1, 1)
        status = self.status("cuLaunchKernel", self.kernel, *shape, 0, self.stream, table, None)
        argument[0] = 0
        return status

    def wait(self):
        return self.status("cuStreamSynchronize", self.stream)

    def read(self):
        values = np.zeros(64, np.int32)
        self.do("cuMemcpyDtoHAsync_v2", values.ctypes, self.x, c_size_t(256), self.stream)
        assert self.wait() == 0
        return values


@pytest.fixture
def card():
    card = Card()
    yield card
    card.do("cuDevicePrimaryCtxRelease_v2", 0)


def expected_sums():
    t = np.arange(64)
    return (np.repeat(t.reshape(2, 32).sum(1), 32) + np.where(t % 32 == 31, t, t + 1))[::-1]


def test_barriers_and_shuffles_work(card):
    assert card.launch(0) == 0
    np.testing.assert_array_equal(card.read(), expected_sums())


@pytest.mark.parametrize(
    ("which", "status"),
    [
        (1, ILLEGAL_ADDRESS),
        (2, MISALIGNED_ADDRESS),
        (3, LAUNCH_FAILED),
        (4, LAUNCH_FAILED),
        (5, ILLEGAL_ADDRESS),
    ],
)
def test_a_faulty_kernel_fails_late_and_for_good(card, which, status):
    assert card.launch(which) == 0
    assert card.wait() == status
    assert card.launch(0) == status


def test_a_kernel_cannot_reach_the_host(card):
    host = np.zeros(64, np.int32)
    assert card.launch(0, host.ctypes.data) == 0
    assert card.wait() == ILLEGAL_ADDRESS


def test_the_host_cannot_reach_the_device():
    code = "c = Card(); c.read(); print('read', flush=True); ctypes.string_at(c.x, 1)"
    command = [sys.executable, "-c", f"exec(open({__file__!r}).read()); {code}"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.stdout, result.returncode) == ("read\n", -signal.SIGSEGV)


def test_fresh_memory_is_poisoned(card):
    assert np.isnan(card.read().view(np.float32)).all()
    assert card.launch(0) == card.launch(6) == 0
    assert np.isnan(card.read().view(np.float32)).all()


def test_threads_run_out_of_order(card):
    assert card.launch(7) == 0
    assert card.read().tolist() != list(range(64))


def test_launch_limits(card):
    assert card.launch(0, grid=(1, 65536, 1)) == INVALID_VALUE
    assert card.launch(0, grid=(0, 1, 1)) == INVALID_VALUE
    assert card.launch(0, threads=256) == INVALID_VALUE


def test_pinned_memory_is_read_late(card):
    pinned = card.make("cuMemHostAlloc", c_size_t(256), 0)
    card.do("cuMemcpyHtoDAsync_v2", card.x, pinned, c_size_t(256), card.stream)
    ctypes.memset(pinned, 0, 256)
    assert not card.read().any()


def test_a_graph_keeps_its_arguments_and_runs_only_when_launched(card):
    graph = c_void_p()
    card.do("cuStreamBeginCapture_v2", card.stream, 1)
    assert card.launch(0) == 0
    card.do("cuStreamEndCapture", card.stream, byref(graph))
    executable = card.make("cuGraphInstantiateWithFlags", graph, c_size_t(0))
    card.do("cuGraphDestroy", graph)
    assert np.isnan(card.read().view(np.float32)).all()
    card.do("cuGraphLaunch", executable, card.stream)
    np.testing.assert_array_equal(card.read(), expected_sums())


def test_an_allocation_spoils_a_capture(card):
    card.do("cuStreamBeginCapture_v2", card.stream, 1)
    assert card.status("cuMemAlloc_v2", byref(c_void_p()), c_size_t(8)) == CAPTURE_UNSUPPORTED
    assert card.status("cuStreamEndCapture", card.stream, byref(c_void_p())) == CAPTURE_INVALIDATED


def test_a_thread_needs_a_context(card):
    card.do("cuCtxPopCurrent_v2", None)
    assert card.launch(0) == INVALID_CONTEXT


def test_failures_on_request(card, monkeypatch):
    monkeypatch.setenv("CUDA_DOUBLE_FAIL", "cuMemAlloc:2")
    statuses = [card.status("cuMemAlloc_v2", byref(c_void_p()), c_size_t(8)) for _ in range(3)]
    assert statuses == [0, OUT_OF_MEMORY, 0]
