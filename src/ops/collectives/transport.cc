#include "ops/collectives/transport.h"

#include <exception>

#include "graph/kernel_context.h"

namespace flowstone {
namespace {

struct Registered {
  std::mutex mutex;
  std::shared_ptr<Transport> transport;
};

// Never destroyed: a daemon thread may be in a collective when the process ends.
Registered& registered() {
  static auto* const instance = new Registered;
  return *instance;
}

}  // namespace

void set_transport(std::shared_ptr<Transport> transport) {
  const std::lock_guard lock(registered().mutex);
  registered().transport = std::move(transport);
}

Collective::Collective() : turn_(registered().mutex), transport_(registered().transport.get()) {}

Collective::~Collective() {
  if (has_met_ && std::uncaught_exceptions() > 0) transport_->abandon();
}

Transport::Counts Collective::meet(KernelContext& k, const std::string& description,
                                   int64_t number) {
  if (size() == 1) return {number};
  transport_->announce(description, number);
  while (true) {
    if (auto numbers = transport_->hear()) {
      has_met_ = true;
      return std::move(*numbers);
    }
    k.caller().check();
  }
}

}  // namespace flowstone
