// Session.run. A repeated call does no work in Python.

#include "runtime/session.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cstdio>

#include "common.h"
#include "runtime/data/pipeline.h"
#include "runtime/queue.h"

namespace flowstone::python {
namespace {

using namespace nb::literals;

constexpr int kDeepestNesting = 500;

constexpr std::chrono::milliseconds kSuspiciousWait(1000);
constexpr std::chrono::milliseconds kRepeatingTime(20);

// The session that this thread is running, as its map from ids to operations.
thread_local nb::handle running_operations;

// Raises what a signal handler raises, or that a dequeue waits for runners that nobody can start.
void check_signals() {
  const std::optional<std::string> starved = Queue::starving_this_thread(kSuspiciousWait);
  PyGILState_STATE state = {};
  take_gil([&] { state = PyGILState_Ensure(); });
  std::exception_ptr raised;
  try {
    raise_from_signals();
    if (starved) {
      nb::module_::import_("flowstone.train._queue_runner")
          .attr("check_starved")(running_operations(0).attr("graph"), *starved);
    }
  } catch (const nb::python_error&) {
    raised = std::current_exception();
  }
  PyGILState_Release(state);
  if (raised) std::rethrow_exception(raised);
}

void stop_for_numerics(const NumericsReport& report) {
  std::fflush(nullptr);
  const data::ForeignCall foreign;
  in_python([&] {
    nb::list places;
    for (const auto& [caption, origin] : report.places)
      places.append(nb::make_tuple(to_str(caption), to_str(origin)));
    nb::list values;
    for (const std::string& value : report.values) values.append(to_str(value));
    nb::module_::import_("flowstone._framework.numerics")
        .attr("stop")(to_str(report.summary), places, values);
  });
}

std::string python_shape(const Shape& shape) {
  std::string dims = shape.to_string();
  if (!shape.has_rank()) return dims;
  dims = dims.substr(1, dims.size() - 2);
  for (std::size_t at = dims.find(','); at != std::string::npos; at = dims.find(',', at + 1))
    dims.insert(at + 1, " ");
  return "(" + dims + (shape.rank() == 1 ? ",)" : ")");
}

bool is_plain_sequence(PyObject* object) {
  return PyList_CheckExact(object) || PyTuple_CheckExact(object) ||
         (PyTuple_Check(object) && nb::hasattr(object, "_fields"));
}

bool has_repeats(std::span<const Output> feeds) {
  SmallVector<int64_t, 32> keys;
  for (const Output feed : feeds) keys.push_back(feed.key());
  std::sort(keys.begin(), keys.end());
  return std::adjacent_find(keys.begin(), keys.end()) != keys.end();
}

// The arguments and results of one run. The vectors keep their memory from call to call.
struct Call {
  Request request;
  std::vector<Tensor> feeds;
  std::vector<nb::object> holders;
  std::vector<Tensor> results;
};

class SessionHandle {
 public:
  SessionHandle(const GraphHandle& graph, nb::object resolve, nb::object operation,
                const SessionOptions& options)
      : graph_(graph),
        session_(graph.graph, options),
        resolve_(std::move(resolve)),
        operation_(std::move(operation)) {}

  SessionHandle(const SessionHandle&) = delete;
  SessionHandle& operator=(const SessionHandle&) = delete;
  // A state's threads may need the GIL before they can stop.
  ~SessionHandle() {
    without_gil([&] { session_.close(); });
  }

  nb::object run(nb::handle fetches, nb::handle feed_dict, int64_t timeout_ms) {
    Call call = std::move(spare_);
    if (!gather(fetches, feed_dict, call)) return nb::not_implemented();
    call.results.resize(call.request.fetches.size());
    without_gil([&] {
      session_.run(call.request, call.feeds, call.results, {timeout_ms, check_signals});
    });
    std::span<Tensor> results = call.results;
    nb::object nested = nest(fetches, results);
    call.request = {};
    call.feeds.clear();
    call.holders.clear();
    call.results.clear();
    spare_ = std::move(call);
    return nested;
  }

  // A queue runner's inner loop, which would crawl if each run had to win the GIL back.
  void repeat(nb::handle fetch) {
    Call call;
    if (!gather(fetch, nb::none(), call)) throw TypeError("expected a tensor or an operation");
    call.results.resize(call.request.fetches.size());
    without_gil([&] {
      const auto end = std::chrono::steady_clock::now() + kRepeatingTime;
      do {
        session_.run(call.request, {}, call.results, {0, check_signals});
      } while (std::chrono::steady_clock::now() < end);
    });
  }

  std::string explain(nb::handle fetches, nb::handle feed_dict) {
    Call call;
    if (!gather(fetches, feed_dict, call))
      throw TypeError("explain takes plain tensors and operations");
    std::string listing;
    without_gil([&] { listing = session_.explain(call.request, call.feeds); });
    return listing;
  }

  void close() {
    without_gil([&] { session_.close(); });
    fetch_keys_.clear();
    feed_keys_.clear();
  }

  static int traverse(PyObject* object, visitproc visit, void* arg) {
    Py_VISIT(Py_TYPE(object));
    if (!nb::inst_ready(object)) return 0;
    const auto* self = nb::inst_ptr<SessionHandle>(object);
    for (const nb::object* held : std::initializer_list<const nb::object*>{
             &self->resolve_, &self->operation_, &self->fetch_keys_, &self->feed_keys_}) {
      Py_VISIT(held->ptr());
    }
    return 0;
  }

 private:
  void without_gil(FunctionRef<void()> work) {
    std::exception_ptr raised;
    const nb::handle outer = std::exchange(running_operations, operation_);
    PyThreadState* thread = PyEval_SaveThread();
    try {
      work();
    } catch (...) {
      raised = std::current_exception();
    }
    take_gil([&] { PyEval_RestoreThread(thread); });
    running_operations = outer;
    if (!raised) return;
    try {
      std::rethrow_exception(raised);
    } catch (const Error& error) {
      raise_op_error(error, error.node() < 0 ? nb::none() : operation_(error.node()));
    }
  }

  // A fetch or feed key as an output, or nothing if Python must take it apart first.
  Output look_up(nb::handle key, bool is_feed) {
    nb::dict& known = is_feed ? feed_keys_ : fetch_keys_;
    if (Py_TYPE(key.ptr())->tp_hash == PyObject_HashNotImplemented || PyTuple_Check(key.ptr()))
      return {};
    PyObject* code = PyDict_GetItemWithError(known.ptr(), key.ptr());
    if (code != nullptr) {
      const int64_t packed = PyLong_AsLongLong(code);
      return {&graph_.node(packed >> 32), static_cast<int32_t>(packed)};
    }
    if (PyErr_Occurred() != nullptr) throw nb::python_error();
    const nb::object endpoint = resolve_(key, is_feed);
    if (endpoint.is_none()) return {};
    const bool is_target = !is_feed && nb::cast<int>(endpoint[1]) == Request::kTarget;
    const Output output = is_target
                              ? Output{&graph_.node(nb::cast<int>(endpoint[0])), Request::kTarget}
                              : graph_.output(endpoint);
    known[key] = int64_t{output.node->id} << 32 | static_cast<std::uint32_t>(output.index);
    return output;
  }

  bool flatten(nb::handle fetches, Request& request, int depth) {
    if (depth > kDeepestNesting)
      throw nb::value_error("the fetches nest too deeply, or contain themselves");
    PyObject* raw = fetches.ptr();
    if (is_plain_sequence(raw)) {
      for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(raw); ++i) {
        if (!flatten(nb::borrow(PySequence_Fast_GET_ITEM(raw, i)), request, depth + 1))
          return false;
      }
      return true;
    }
    if (PyDict_CheckExact(raw))
      return flatten(nb::borrow<nb::dict>(raw).values(), request, depth + 1);
    if (PyODict_CheckExact(raw))
      return flatten(nb::list(fetches.attr("values")()), request, depth + 1);
    request.fetches.push_back(look_up(fetches, false));
    return static_cast<bool>(request.fetches.back());
  }

  // Takes results from the front of `results`.
  static nb::object nest(nb::handle fetches, std::span<Tensor>& results) {
    PyObject* raw = fetches.ptr();
    if (is_plain_sequence(raw)) {
      nb::list items;
      for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(raw); ++i)
        items.append(nest(PySequence_Fast_GET_ITEM(raw, i), results));
      if (PyList_CheckExact(raw)) return items;
      return PyTuple_CheckExact(raw) ? nb::tuple(items) : fetches.type()(*items);
    }
    if (PyDict_CheckExact(raw)) {
      nb::dict items;
      for (const auto [key, value] : nb::borrow<nb::dict>(raw)) items[key] = nest(value, results);
      return items;
    }
    if (PyODict_CheckExact(raw)) {
      nb::object items = fetches.type()();
      for (const nb::handle key : fetches) items[key] = nest(fetches[key], results);
      return items;
    }
    if (results.empty()) throw std::runtime_error("the fetches changed during the run");
    Tensor result = std::move(results.front());
    results = results.subspan(1);
    return result ? to_array_or_scalar(std::move(result)) : nb::none();
  }

  static Tensor convert_feed(Output fed, nb::handle value, nb::object& holder) {
    try {
      return borrow_tensor(value, fed.dtype(), holder);
    } catch (nb::python_error& error) {
      const bool is_symbolic = nb::hasattr(value, "graph");
      const bool is_type_error =
          is_symbolic || error.matches(PyExc_TypeError) || error.matches(PyExc_OverflowError);
      if (!is_type_error && !error.matches(PyExc_ValueError)) throw;
      const std::string reason =
          is_symbolic ? "The value of a feed cannot be a tf.Tensor object; run it first"
                      : nb::str(error.value()).c_str();
      const std::string message =
          text("Cannot feed this value to '{}' as {}: {}", fed.name(), fed.dtype(), reason);
      nb::raise_from(error, is_type_error ? PyExc_TypeError : PyExc_ValueError, "%s",
                     message.c_str());
    }
  }

  bool gather(nb::handle fetches, nb::handle feed_dict, Call& call) {
    if (session_.is_closed()) throw std::runtime_error("Attempted to use a closed Session.");
    if (!flatten(fetches, call.request, 0)) return false;
    if (feed_dict.is_none()) return true;
    if (!PyDict_Check(feed_dict.ptr())) return false;
    bool may_repeat = false;
    PyObject* key = nullptr;
    PyObject* value = nullptr;
    for (Py_ssize_t position = 0; PyDict_Next(feed_dict.ptr(), &position, &key, &value) != 0;) {
      may_repeat |= PyTuple_Check(key);
      if (!add_feed(nb::borrow(key), nb::borrow(value), call, 0)) return false;
    }
    // Python says what is wrong.
    return !may_repeat || !has_repeats(call.request.feeds);
  }

  bool add_feed(nb::handle key, nb::handle value, Call& call, int depth) {
    if (PyTuple_Check(key.ptr())) {
      if (depth > kDeepestNesting || !is_plain_sequence(value.ptr())) return false;
      const nb::tuple parts(value);
      if (PyTuple_GET_SIZE(key.ptr()) != std::ssize(parts)) return false;
      for (Py_ssize_t i = 0; i < std::ssize(parts); ++i) {
        if (!add_feed(PyTuple_GET_ITEM(key.ptr(), i), parts[i], call, depth + 1)) return false;
      }
      return true;
    }
    if (depth > 0 && key.is_none()) return false;
    const Output fed = look_up(key, true);
    if (!fed) return false;
    call.request.feeds.push_back(fed);
    const Tensor& tensor =
        call.feeds.emplace_back(convert_feed(fed, value, call.holders.emplace_back()));
    if (fed.shape().covers(tensor.shape())) return true;
    throw nb::value_error(
        text("Cannot feed value of shape {} for Tensor '{}', which has shape '{}'\n  in {}",
             python_shape(tensor.shape()), fed.name(), python_shape(fed.shape()),
             fed.node->describe())
            .c_str());
  }

  GraphHandle graph_;
  Session session_;
  nb::object resolve_;
  nb::object operation_;
  nb::dict fetch_keys_;
  nb::dict feed_keys_;
  Call spare_;
};

PyType_Slot session_slots[] = {{Py_tp_traverse, reinterpret_cast<void*>(SessionHandle::traverse)},
                               {0, nullptr}};

}  // namespace

void bind_session(nb::module_& module) {
  nb::class_<SessionHandle>(module, "Session", nb::type_slots(session_slots))
      .def(
          "__init__",
          [](SessionHandle* self, const GraphHandle& graph, nb::object resolve,
             nb::object operation, int threads, int cpu_devices, bool allow_soft_placement,
             bool log_device_placement, int64_t timeout_ms, bool optimize, const std::string& job,
             const std::vector<int>& gpus, bool check_numerics) {
            const PlanOptions plans{{cpu_devices, allow_soft_placement, job, gpus},
                                    log_device_placement,
                                    optimize && !check_numerics,
                                    check_numerics ? stop_for_numerics : nullptr};
            new (self) SessionHandle(graph, std::move(resolve), std::move(operation),
                                     {plans, threads, timeout_ms});
          },
          "graph"_a, "resolve"_a, "operation"_a, nb::kw_only(), "threads"_a = 0,
          "cpu_devices"_a = 1, "allow_soft_placement"_a = false, "log_device_placement"_a = false,
          "timeout_ms"_a = 0, "optimize"_a = true, "job"_a = "localhost",
          "gpus"_a = std::vector<int>(), "check_numerics"_a = false)
      .def("run", &SessionHandle::run, "fetches"_a.none(), "feed_dict"_a.none(), "timeout_ms"_a = 0)
      .def("repeat", &SessionHandle::repeat)
      .def("explain", &SessionHandle::explain, "fetches"_a, "feed_dict"_a.none())
      .def("close", &SessionHandle::close);
}

}  // namespace flowstone::python
