// The ops that call Python functions.

#include "common.h"
#include "core/denormals.h"
#include "ops/common.h"
#include "runtime/data/pipeline.h"

namespace flowstone::python {
namespace {

// Never released: the interpreter may be gone when static objects are destroyed.
nb::handle caller;

class HeldGil {
 public:
  HeldGil() {
    take_gil([&] { state_ = PyGILState_Ensure(); });
  }
  HeldGil(const HeldGil&) = delete;
  HeldGil& operator=(const HeldGil&) = delete;
  ~HeldGil() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_ = {};
};

void call_python(KernelContext& k) {
  const data::ForeignCall foreign;
  in_python([&] {
    if (!caller.is_valid()) fail(Code::kNotFound, "a saved graph cannot hold a Python function");
    nb::list inputs;
    for (int i = 0; i < k.num_inputs(); ++i) inputs.append(to_array(k.input(i)));
    const nb::object results =
        caller(to_str(k.attr("token").as_string()), inputs, from_attr(k.attr("Tout")));
    for (int i = 0; i < k.num_outputs(); ++i)
      k.set_output(i, tensor_from_array(nb::object(results[i])));
  });
}

// Even a stateless function is a barrier: plans are made without the GIL, so cannot fold it.
const OpDef kOps[] = {
    {.signature =
         "PyFunc(input: Tin) -> (output: Tout); token: string; Tin: list(type); Tout: list(type)",
     .gradient = no_gradient,
     .kernel = call_python,
     .effect = Effect::kBarrier},
    {.signature = "PyFuncStateless(input: Tin) -> (output: Tout); token: string; Tin: list(type); "
                  "Tout: list(type)",
     .gradient = no_gradient,
     .kernel = call_python,
     .effect = Effect::kBarrier},
};
const OpRegistration kRegistration(kOps);

}  // namespace

void in_python(FunctionRef<void()> call) {
  const DenormalMode kept(false);
  const HeldGil gil;
  try {
    call();
  } catch (const nb::python_error& error) {
    if (!nb::hasattr(error.value(), "error_code") || !nb::hasattr(error.value(), "message")) throw;
    throw Error(static_cast<Code>(nb::cast<int>(error.value().attr("error_code"))),
                to_bytes(nb::str(error.value().attr("message"))));
  }
}

void bind_py_func(nb::module_& module) {
  module.def("set_py_func_caller", [](nb::object call) { caller = call.release(); });
}

}  // namespace flowstone::python
