#pragma once

#include <type_traits>
#include <utility>

namespace flowstone {

// A callable that is only borrowed, so passing a lambda allocates nothing.
template <class Signature>
class FunctionRef;

template <class Result, class... Args>
class FunctionRef<Result(Args...)> {
 public:
  template <class F>
  FunctionRef(const F& function) requires(!std::is_same_v<F, FunctionRef>)
      : function_(&function), call_([](const void* f, Args... args) -> Result {
          return (*static_cast<const F*>(f))(std::forward<Args>(args)...);
        }) {}

  Result operator()(Args... args) const { return call_(function_, std::forward<Args>(args)...); }

 private:
  const void* function_;
  Result (*call_)(const void*, Args...);
};

}  // namespace flowstone
