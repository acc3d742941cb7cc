"""The C++ engine, as `bindings/` exposes it.

Dtypes are TensorFlow's DataType numbers, without the offset of the reference types. A shape is
None for an unknown rank, or a sequence with None for each unknown size. Strings in tensors are
`bytes`, in arrays of dtype object. A mistake in building raises ValueError or TypeError. Any other
failure raises what `flowstone.errors._from_engine(code, message, operation)` returns.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from numpy.typing import NDArray

Dims: TypeAlias = Sequence[int | None] | None
Endpoint: TypeAlias = tuple[int, int]  # a node's id and an output's index; -1 for the node itself
# Values, and for IndexedSlices also indices and perhaps the dense shape.
Gradient: TypeAlias = tuple[Endpoint, Endpoint | None, Endpoint | None] | None

class Argument:
    name: str
    dtype: int  # 0 unless fixed
    type_attr: str  # these three are "" where they do not apply
    number_attr: str
    type_list_attr: str
    is_ref: bool

class AttrSpec:
    name: str
    kind: str  # "int", "float", "bool", "string", "type", "shape" or "tensor"
    is_list: bool
    choices: list[Any]
    has_default: bool
    default: Any

class Op:
    name: str
    arguments: list[Argument]
    results: list[Argument]
    attrs: list[AttrSpec]
    has_gradient: bool
    stops_gradient: bool  # its rule is that there is none, as for Shape or Floor
    runs_on_device: bool
    is_stateful: bool

def find_op(name: str) -> Op | None: ...
def op_names() -> list[str]: ...

class FlowContext:
    """A branch or a loop. Equal objects stand for the same one."""

    name: str
    is_loop: bool
    outer: FlowContext | None
    predicate: Endpoint | None
    taken_if: bool  # the predicate's value in a branch
    pivot: int | None  # the node that runs exactly when the context does
    is_gradient: bool  # retraces the iterations of another

class Site:
    """Where new nodes go. The user's file and line are taken from the call stack."""

    def __init__(
        self, scope: str, device: str, context: FlowContext | None, control_inputs: Sequence[int]
    ) -> None: ...

class Node:
    id: int
    name: str
    type: str
    origin: str
    device: str  # can be set
    context: FlowContext | None
    inputs: list[Endpoint]
    control_inputs: list[int]
    num_outputs: int
    def dtype(self, index: int) -> int: ...
    def is_ref(self, index: int) -> bool: ...
    def shape(self, index: int) -> tuple[int | None, ...] | None: ...
    def refine_shape(self, index: int, shape: Dims) -> None: ...
    def value(self, index: int) -> NDArray[Any] | None:
        """A copy of the output's value, if that is known without a run."""

    def value_as_shape(self, index: int) -> tuple[int | None, ...] | None:
        """What is known of an integer vector, read as a shape."""

    def consumers(self, index: int) -> list[int]: ...
    def attr_names(self) -> list[str]: ...
    def attr(self, name: str) -> tuple[str, bool, Any]:
        """The attr's kind, whether it is a list, and its value. Strings come as bytes."""

    def set_attr(self, name: str, value: Any) -> None: ...
    def add_control_input(self, node: int) -> None: ...
    def replace_input(self, position: int, value: Endpoint) -> None: ...

class Graph:
    def __len__(self) -> int: ...
    def node(self, id: int) -> Node: ...
    def find(self, name: str) -> Node | None: ...
    def unique_name(self, name: str, mark_as_used: bool) -> str: ...
    def import_graph_def(
        self, serialized: bytes, site: Site, input_map: dict[str, Endpoint], required: Sequence[str]
    ) -> dict[str, int]:
        """Returns the ids of the new nodes, by their names in the file."""
    def unknown_ops(self) -> list[str]: ...
    def add_node(
        self, type: str, name: str, inputs: Sequence[Endpoint], attrs: dict[str, Any], site: Site
    ) -> Node:
        """Adds a node of exactly this name, after any nodes that bring inputs into the context.

        Defaults, type attrs and list lengths that follow from the inputs may be left out. A tensor
        attr is a NumPy array, which is copied. An attr that the op does not declare starts with
        "_" and is a bool, an int, a string or a list of strings.
        """

    def add_branch(
        self, name: str, outer: FlowContext | None, predicate: Endpoint, taken_if: bool, pivot: int
    ) -> FlowContext: ...
    def add_loop(
        self, name: str, outer: FlowContext | None, parallel_iterations: int
    ) -> FlowContext:
        """The four methods below build its parts; see `src/graph/loop.h`."""

    def add_loop_variable(self, site: Site, initial: Endpoint, shape: Dims) -> Endpoint: ...
    def set_loop_condition(self, site: Site, condition: Endpoint) -> None: ...
    def enter_loop_body(self, site: Site, variable: Endpoint) -> Endpoint: ...
    def close_loop_variable(self, site: Site, variable: Endpoint, next: Endpoint) -> Endpoint: ...
    def capture(self, value: Endpoint, site: Site) -> Endpoint:
        """`value` as the site's context sees it."""

    def gradients(
        self,
        ys: Sequence[Endpoint],
        xs: Sequence[Endpoint],
        grad_ys: Sequence[Gradient],
        stop: Sequence[Endpoint],
        site: Site,
        colocate: bool,
        gate: bool,
        overridden: Callable[[int], bool] | None,
        override: Callable[[int, list[Gradient], str, FlowContext | None], list[Gradient]] | None,
    ) -> list[Gradient]:
        """Adds the nodes of d(sum of ys)/dx for each x. A missing grad_y stands for ones.

        Where `overridden(node)` holds, `override(node, of_outputs, scope, context)` builds the
        gradients of that node's inputs in place of the op's own rule.
        """

def gpu_count() -> int:
    """How many GPUs are usable: none unless FLOWSTONE_CUDA=1."""

def why_no_gpu() -> str: ...
def gpu_info(index: int) -> dict[str, Any]:
    """Its name, pci_bus_id, memory, memory_limit and capability."""

def gpu_counters(index: int) -> dict[str, int]:
    """The fields of GpuCounters in src/backend/cuda/cuda.h."""

def set_gpu_memory_limit(index: int, size: int) -> None: ...

class Session:
    def __init__(
        self,
        graph: Graph,
        resolve: Callable[[Any, bool], Endpoint | None],
        operation: Callable[[int], Any],
        *,
        threads: int = 0,
        cpu_devices: int = 1,
        allow_soft_placement: bool = False,
        log_device_placement: bool = False,
        timeout_ms: int = 0,
        optimize: bool = True,
        job: str = "localhost",
        gpus: Sequence[int] = (),
        check_numerics: bool = False,
    ) -> None:
        """`resolve(key, is_feed)` gives the endpoint of a fetch or a feed key, or None for a
        composite one; endpoints are remembered. `operation(id)` gives an error its `op`.

        Neither callback may hold the session's owner, or the two would never be freed.
        """

    def run(self, fetches: Any, feed_dict: dict[Any, Any] | None, timeout_ms: int = 0) -> Any:
        """Runs fetches nested in plain lists, tuples and dicts, and returns values nested alike.

        Fed values are converted and checked here. Returns NotImplemented, having run nothing, if
        it meets any other container or a composite; the caller then flattens those. Raises
        RuntimeError once closed.
        """

    def repeat(self, fetch: Any) -> None:
        """Runs a tensor or an operation at least once, and again for some milliseconds."""

    def explain(self, fetches: Sequence[Any], feed_dict: dict[Any, Any] | None) -> str:
        """The plan for these fetches and the shapes of these feeds, as text."""

    def close(self) -> None: ...

def set_transport(transport: object) -> None:
    """For the collective ops. It has the members of src/ops/collectives/transport.h."""

def cpu_quota() -> int:
    """How many cores' worth of time the process's control group may use, or 0 for any."""

def set_core_share(cores: int) -> None:
    """Limits the threads of sessions that do not ask for a number."""

def set_py_func_caller(call: Callable[[str, list[NDArray[Any]], list[int]], list[Any]]) -> None:
    """`call(token, inputs, output dtypes)` runs a PyFunc node and returns one array an output.

    The run raises what it raises, except that an exception with an integer `error_code` and a
    `message` becomes an error of that code, with the node added.
    """

def simd_targets() -> list[str]:
    """The instruction sets that both this build and this processor have, best first."""

def use_simd_target(name: str | None) -> None:
    """Restricts the kernels of sessions made from now on to one of those; None lifts that."""

class Function:
    """The value of a `func` attr: a graph whose arguments are placeholders."""

    def __init__(
        self,
        name: str,
        graph: Graph,
        arguments: Sequence[Endpoint],
        results: Sequence[Endpoint],
        targets: Sequence[int],
    ) -> None: ...
    @property
    def name(self) -> str: ...

def serialize_graph_def(graph: Graph, add_shapes: bool) -> bytes: ...
def serialize_node_def(node: Node) -> bytes: ...
def serialize_tensor(array: NDArray[Any], shape: Sequence[int]) -> bytes:
    """A TensorProto of this shape, which may have more elements than the array."""

def parse_tensor(serialized: bytes) -> NDArray[Any]: ...

class Profile:
    def __init__(self, most_events: int, /) -> None: ...
    def contents(self) -> tuple[list[tuple[Any, ...]], list[tuple[int, int, int, int]], int]:
        """Entries, events and the number of events left out. See _profiling/records.py."""

def profile_process(profile: Profile | None) -> None:
    """Records all runs from now on, or none."""

def profile_thread(profile: Profile | None) -> None:
    """The same for this thread's runs. The caller keeps the profile alive meanwhile."""

class CheckpointReader:
    def __init__(self, prefix: bytes) -> None: ...
    def entries(self) -> dict[bytes, tuple[int, tuple[int, ...]]]: ...
    def read(self, name: bytes | str) -> Any: ...

def sync_path(path: bytes) -> None: ...
def write_atomically(path: bytes, content: bytes) -> None: ...
def checkpoint_tables(prefix: bytes) -> list[bytes]: ...
def remove_checkpoint(prefix: bytes) -> None: ...
def latest_checkpoint(directory: bytes, name: bytes) -> bytes | None: ...
def read_checkpoint_state(
    directory: bytes, name: bytes
) -> tuple[bytes, list[bytes], list[float], float] | None: ...
def write_checkpoint_state(
    file: bytes, latest: bytes, paths: list[bytes], timestamps: list[float], last_preserved: float
) -> None: ...

class RecordWriter:
    def __init__(
        self,
        path: bytes,
        compression: bytes,
        level: int,
        window_bits: int,
        memory_level: int,
        strategy: int,
    ) -> None: ...
    def write(self, record: bytes) -> None: ...
    def flush(self) -> None: ...
    def close(self) -> None: ...

class RecordReader:
    def __init__(self, path: bytes, compression: bytes = b"") -> None: ...
    def next(self) -> bytes | None: ...

class EventWriter:
    """Takes serialised messages."""

    def __init__(self, directory: bytes, suffix: bytes) -> None: ...
    def add_summary(self, summary: bytes, step: int) -> None: ...
    def add_graph(self, graph_def: bytes, step: int) -> None: ...
    def add_event(self, event: bytes) -> None: ...
    def close(self) -> None: ...
