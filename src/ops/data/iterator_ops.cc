// The ops that take elements out of datasets.

#include "ops/data/common.h"

namespace flowstone::data {
namespace {

// A session's iterator, which may be initialised again and again.
class IteratorState : public Resource {
 public:
  explicit IteratorState(const Node* node) : name_(node->name), structure_(structure_of(*node)) {}

  const std::string& name() const { return name_; }
  const Structure& structure() const { return structure_; }

  std::shared_ptr<Pass> pass() {
    const std::lock_guard lock(mutex_);
    return pass_;
  }

  // A thread that is waiting for an element finishes with the old pass.
  void start(const Dataset& dataset, StateStore& store, bool replaces) {
    structure_.check_against("the iterator", dataset.structure, "the dataset");
    auto pass = std::make_shared<Pass>(dataset.source, store);
    const std::lock_guard lock(mutex_);
    if (replaces || !pass_) pass_.swap(pass);
  }

 private:
  std::string name_;
  Structure structure_;
  std::mutex mutex_;
  std::shared_ptr<Pass> pass_;
};

// The iterators of one session that have string handles.
struct Directory : Resource {
  std::mutex mutex;
  std::map<std::string, std::weak_ptr<Resource>> iterators;
};

Directory& directory_of(KernelContext& k) {
  // States are found by node, and this one is shared by ops of several types.
  static const Node* const key =
      new Node{.op = find_op("IteratorToStringHandle"), .attrs = {{"shared_name", "directory"}}};
  if (!k.attempt())
    k.attempt() =
        k.store().state_of(*key, []() -> Handle { return std::make_shared<Directory>(); });
  return static_cast<Directory&>(*k.attempt());
}

IteratorState& iterator_in(const Tensor& handle) {
  auto* iterator =
      handle.size() == 1 ? dynamic_cast<IteratorState*>(handle.data<Handle>()->get()) : nullptr;
  require(iterator != nullptr, "the handle is not that of an iterator");
  return *iterator;
}

void element_shapes(ShapeContext& c) {
  const Structure structure = structure_of(c.node());
  for (int i = 0; i < c.num_outputs(); ++i) c.set_output(i, structure.shapes[i]);
}

void set_outputs(KernelContext& k, Element element) {
  require(std::ssize(element) == k.num_outputs(), "the element has {} components instead of {}",
          element.size(), k.num_outputs());
  for (int i = 0; i < k.num_outputs(); ++i) k.set_output(i, std::move(element[i]));
}

void iterator(KernelContext& k) {
  k.state<IteratorState>(&k.node());
  k.set_output(0, Tensor::scalar(k.state_handle()));
}

void one_shot_iterator(KernelContext& k) {
  auto& state = k.state<IteratorState>(&k.node());
  if (!state.pass()) {
    const Element made =
        k.store().instantiate(k.attr("dataset_factory").as_function())->call({}, k.caller());
    require(made.size() == 1, "the factory must give one dataset, but gave {}", made.size());
    state.start(dataset_in(made[0]), k.store(), false);
  }
  iterator(k);
}

void make_iterator(KernelContext& k) {
  iterator_in(k.input(1)).start(dataset_in(k.input(0)), k.store(), true);
}

void get_next(KernelContext& k) {
  IteratorState& state = iterator_in(k.input(0));
  const std::shared_ptr<Pass> pass = state.pass();
  if (!pass) {
    fail(Code::kFailedPrecondition,
         "the iterator '{}' has not been initialized: run its initializer first", state.name());
  }
  Element element;
  if (!pass->next(element, k.caller())) fail(Code::kOutOfRange, "End of sequence");
  set_outputs(k, std::move(element));
}

void to_string_handle(KernelContext& k) {
  std::string name = "iterator:" + iterator_in(k.input(0)).name();
  const Handle& handle = *k.input(0).data<Handle>();
  Directory& directory = directory_of(k);
  const std::lock_guard lock(directory.mutex);
  // Nodes in different functions may have one name.
  while (directory.iterators.try_emplace(name, handle).first->second.lock() != handle) name += '+';
  k.set_output(0, Tensor::scalar(name));
}

void from_string_handle(KernelContext& k) {
  const std::string& name = *k.input(0).data<std::string>();
  Directory& directory = directory_of(k);
  const std::lock_guard lock(directory.mutex);
  const auto found = directory.iterators.find(name);
  const Handle handle = found == directory.iterators.end() ? nullptr : found->second.lock();
  require(handle != nullptr,
          "this session has no iterator with the handle '{}': feed what running its "
          "string_handle() gives",
          name);
  k.set_output(0, Tensor::scalar(handle));
  const Structure expected = structure_of(k.node());
  if (expected.dtypes.empty()) return;
  expected.check_against("the feedable iterator", static_cast<IteratorState&>(*handle).structure(),
                         "the one fed");
}

void reduce(KernelContext& k) {
  Pass pass(dataset_in(k.input(0)).source, k.store());
  const Call call(pass.pipeline(), closure_of(k));
  Element state = inputs_named(k, "initial_state");
  for (Element element; pass.next(element, k.caller());) {
    state.insert(state.end(), element.begin(), element.end());
    state = call(state, k.caller());
  }
  set_outputs(k, std::move(state));
}

void single_element(KernelContext& k) {
  Pass pass(dataset_in(k.input(0)).source, k.store());
  Element element;
  Element another;
  require(pass.next(element, k.caller()), "the dataset is empty");
  require(!pass.next(another, k.caller()), "the dataset has more than one element");
  set_outputs(k, std::move(element));
}

constexpr OpDef handle_op(std::string_view signature, void (*kernel)(KernelContext&)) {
  return {.signature = signature,
          .shape =
              [](ShapeContext& c) {
                for (int i = 0; i < c.num_inputs(); ++i) c.with_rank(i, 0);
                scalar_outputs(c);
              },
          .gradient = no_gradient,
          .kernel = kernel,
          .effect = Effect::kStateful};
}

// A barrier, since a dataset's functions may change variables or call Python.
constexpr OpDef element_op(std::string_view signature, void (*kernel)(KernelContext&)) {
  return {.signature = signature,
          .shape = element_shapes,
          .gradient = no_gradient,
          .kernel = kernel,
          .effect = Effect::kBarrier};
}

const OpDef kOps[] = {
    handle_op("Iterator() -> (handle: resource); shared_name: string; container: "
              "string; " FLOWSTONE_STRUCTURE,
              iterator),
    handle_op("IteratorV2() -> (handle: resource); shared_name: string; container: "
              "string; " FLOWSTONE_STRUCTURE,
              iterator),
    handle_op("OneShotIterator() -> (handle: resource); dataset_factory: func; " FLOWSTONE_STRUCTURE
              "; container: string = ''; shared_name: string = ''",
              one_shot_iterator),
    handle_op("MakeIterator(dataset: variant, iterator: resource) -> ()", make_iterator),
    handle_op("IteratorToStringHandle(resource_handle: resource) -> (string_handle: string)",
              to_string_handle),
    handle_op("IteratorFromStringHandle(string_handle: string) -> (resource_handle: resource); "
              "output_types: list(type) = []; output_shapes: list(shape) = []",
              from_string_handle),
    handle_op("IteratorFromStringHandleV2(string_handle: string) -> (resource_handle: resource); "
              "output_types: list(type) = []; output_shapes: list(shape) = []",
              from_string_handle),
    element_op(
        "IteratorGetNext(iterator: resource) -> (components: output_types); " FLOWSTONE_STRUCTURE,
        get_next),
    element_op("IteratorGetNextSync(iterator: resource) -> (components: "
               "output_types); " FLOWSTONE_STRUCTURE,
               get_next),
    element_op("DatasetToSingleElement(dataset: variant) -> (components: "
               "output_types); " FLOWSTONE_STRUCTURE,
               single_element),
    element_op("ReduceDataset(input_dataset: variant, initial_state: Tstate, other_arguments: "
               "Targuments) -> (components: output_types); f: func; Tstate: list(type); "
               "Targuments: list(type); " FLOWSTONE_STRUCTURE
               "; use_inter_op_parallelism: bool = true",
               reduce),
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone::data
