"""Every op that could write a file or run code is known to the model commands' guard."""

import re
from pathlib import Path

from flowstone import _engine
from flowstone.cli._guard import UNSAFE_OPS

ROOT = Path(__file__).parents[2]

# Stateful ops that write no file and call no Python, without "Resource" and a version. PrintV2 is
# judged by its stream.
HARMLESS = """
AddManySparseToTensorsMap AddSparseToTensorsMap AllCandidateSampler ApplyAdadelta ApplyAdagrad
ApplyAdagradDA ApplyAdam ApplyCenteredRMSProp ApplyFtrl ApplyGradientDescent ApplyMomentum
ApplyProximalAdagrad ApplyProximalGradientDescent ApplyRMSProp Assert Assign AssignAdd
AssignAddVariableOp AssignSub AssignSubVariableOp AssignVariableOp BatchDataset ConcatenateDataset
CountUpTo DatasetToSingleElement EmptyTensorList ExperimentalCSVDataset
ExperimentalGroupByWindowDataset
ExperimentalIgnoreErrorsDataset ExperimentalMapAndBatchDataset
ExperimentalMaxIntraOpParallelismDataset ExperimentalParallelInterleaveDataset
ExperimentalPrivateThreadPoolDataset ExperimentalUnbatchDataset FIFOQueue FilterDataset
FixedLengthRecordDataset FixedLengthRecordReader FixedUnigramCandidateSampler FlatMapDataset Gather
GatherNd GeneratorDataset HashTable IdentityReader InitializeTable InitializeTableFromTextFile
InterleaveDataset Iterator IteratorFromStringHandle IteratorGetNext IteratorGetNextSync
IteratorToStringHandle LearnedUnigramCandidateSampler LogUniformCandidateSampler LookupTableExport
LookupTableFind LookupTableImport LookupTableInsert LookupTableRemove LookupTableSize MakeIterator
MapDataset MatchingFiles ModelDataset Multinomial MutableHashTable MutableHashTableOfTensors
OneShotIterator OptimizeDataset PaddedBatchDataset PaddingFIFOQueue ParallelInterleaveDataset
ParallelMapDataset Placeholder PlaceholderWithDefault PrefetchDataset Print QueueClose QueueDequeue
QueueDequeueMany QueueDequeueUpTo QueueEnqueue QueueEnqueueMany QueueIsClosed QueueSize RandomGamma
RandomPoisson RandomShuffle RandomShuffleQueue RandomStandardNormal RandomUniform RandomUniformInt
RangeDataset ReadFile ReaderNumRecordsProduced ReaderNumWorkUnitsCompleted ReaderRead ReaderReadUpTo
ReaderReset ReduceDataset RepeatDataset Restore RestoreSlice SampleDistortedBoundingBox ScatterAdd
ScatterDiv ScatterMax ScatterMin ScatterMul ScatterNdAdd ScatterNdSub ScatterNdUpdate ScatterSub
ScatterUpdate ShardDataset ShuffleAndRepeatDataset ShuffleDataset SkipDataset SparseApplyAdadelta
SparseApplyAdagrad SparseApplyAdagradDA SparseApplyCenteredRMSProp SparseApplyFtrl
SparseApplyMomentum SparseApplyProximalAdagrad SparseApplyProximalGradientDescent SparseApplyRMSProp
SparseTensorSliceDataset Stack StackPop StackPush StridedSliceAssign TFRecordDataset TFRecordReader
TakeDataset TakeManySparseFromTensorsMap TensorArray TensorArrayClose TensorArrayConcat
TensorArrayGather TensorArrayGrad TensorArrayRead TensorArrayScatter TensorArraySize
TensorArraySplit TensorArrayWrite TensorDataset TensorListFromTensor TensorListReserve
TensorListScatter TensorSliceDataset TextLineDataset TextLineReader
ThreadUnsafeUnigramCandidateSampler TruncatedNormal UniformCandidateSampler VarHandleOp Variable
WholeFileReader WindowDataset ZipDataset
"""

# What kernels write files or reach Python with, and where that is known to happen.
REACHES_OUT = re.compile(
    r"\b(ofstream|fopen|open_file|AtomicFile|write_atomically|write_\w*checkpoint|merge_checkpoints"
    r"|(Record|Event|Table)Writer|rename(_file)?|rmdir|mkdir|unlink|create_director\w+|remove_all"
    r"|popen|std::system|dlopen|in_python|Transport)\b"
)
REVIEWED = {
    "ops/checkpoint_ops.cc": {
        "write_checkpoint",
        "write_v1_checkpoint",
        "merge_checkpoints",
        "rmdir",
    },
    "ops/collectives/allreduce.cc": {"Transport"},
    "ops/collectives/sharing.cc": {"Transport"},
    "ops/collectives/transport.cc": {"Transport"},
    "ops/printing.cc": {"ofstream"},
    "ops/text/bytes.cc": {"open_file", "create_directories"},
}


def test_every_stateful_op_is_refused_or_known_to_be_harmless():
    stateful = {name for name in _engine.op_names() if _engine.find_op(name).is_stateful}
    allowed = {re.sub(r"^Resource|V\d$", "", n) for n in stateful if not UNSAFE_OPS.fullmatch(n)}
    assert allowed == set(HARMLESS.split())


def test_refused_ops_are_stateful():
    # Any other may be folded while a graph is imported, before the guard sees it.
    refused = [name for name in _engine.op_names() if UNSAFE_OPS.fullmatch(name)]
    assert {"SaveV2", "WriteFile", "PyFuncStateless", "MpiAllreduce"} <= set(refused)
    assert all(_engine.find_op(name).is_stateful for name in refused)


def test_no_other_kernel_reaches_out():
    """See that UNSAFE_OPS has the op that makes a new call, and then list the call."""
    sources = [*ROOT.glob("src/ops/**/*.cc"), *ROOT.glob("src/runtime/**/*.cc")]
    found = {}
    for path in sources:
        code = re.sub(r'"(\\.|[^"\\\n])*"|//.*', "", path.read_text())
        if calls := {match[0] for match in REACHES_OUT.finditer(code)}:
            found[path.relative_to(ROOT / "src").as_posix()] = calls
    assert found == REVIEWED
