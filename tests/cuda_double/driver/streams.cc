// Streams, events and graphs. Work runs as late as CUDA allows: when somebody waits for it.
#include <cfenv>
#include <utility>

#include "driver/driver.h"

struct CUevent_st {
  CUcontext context = nullptr;
  CUstream stream = nullptr;
  std::size_t position = 0;
  bool was_queried = false;
};

struct CUgraph_st {
  CUcontext context = nullptr;
  std::shared_ptr<const std::vector<cuda_double::Work>> work;
};

struct CUgraphExec_st : CUgraph_st {};

namespace cuda_double {
namespace {

using Streams = Handles<CUstream_st>;
using Events = Handles<CUevent_st>;
using Graphs = Handles<CUgraph_st>;
using Executables = Handles<CUgraphExec_st>;

thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
CUcontext running = nullptr;

void spoil_capture(CUstream_st& stream, CUresult status = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED) {
  if (!stream.capture) return;
  stream.capture->is_spoiled = true;
  throw Fault(status, "not allowed while a stream is being captured");
}

void run_until(CUstream_st& stream, std::size_t position) {
  CUcontext context = running = stream.context;
  // A card knows nothing of the waiting thread's rounding and denormal modes.
  std::fenv_t modes;
  std::fegetenv(&modes);
  std::fesetenv(FE_DFL_ENV);
  for (; stream.finished < position && !stream.pending.empty(); ++stream.finished) {
    const Work work = std::move(stream.pending.front());
    stream.pending.pop_front();
    try {
      if (context->fault == CUDA_SUCCESS) work.run();
    } catch (const Fault& fault) {
      report(work.name, fault.what());
      context->fault = fault.status;
    }
  }
  std::fesetenv(&modes);
  hide_device_memory();
  running = nullptr;
  if (context->fault != CUDA_SUCCESS) throw Fault(context->fault, "");
}

void wait_for(const CUevent_st& event) {
  if (event.stream == nullptr || event.stream->finished >= event.position) return;
  if (event.stream->context != nullptr) run_until(*event.stream, event.position);
}

}  // namespace

CUcontext running_context() { return running; }

CUstream_st& own_stream(CUstream stream) {
  if (stream == nullptr || stream == CU_STREAM_LEGACY) return current_context()->default_stream;
  require(Streams::get(stream).context == current_context(), "the stream is another context's",
          CUDA_ERROR_INVALID_HANDLE);
  return *stream;
}

void wait_for(CUstream_st& stream) {
  spoil_capture(stream);
  run_until(stream, stream.finished + stream.pending.size());
}

void wait_for(CUcontext context) {
  for (CUstream stream : Streams::live()) {
    if (stream->context == context) wait_for(*stream);
  }
  wait_for(context->default_stream);
}

void submit(CUstream stream, Work work) {
  CUstream_st& target = own_stream(stream);
  if (target.capture) {
    require(!target.capture->is_spoiled, "the capture has been spoiled",
            CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    target.capture->work.push_back(std::move(work));
    return;
  }
  CUstream_st& default_stream = target.context->default_stream;
  if (&target == &default_stream) {
    for (CUstream other : Streams::live()) {
      if (other->context != target.context || !other->waits_for_default) continue;
      spoil_capture(*other, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
      wait_for(*other);
    }
  } else if (target.waits_for_default) {
    wait_for(default_stream);
  }
  target.pending.push_back(std::move(work));
}

void forbid_during_capture() {
  if (thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED) return;
  for (CUstream stream : Streams::live()) {
    const Capture* capture = stream->capture.get();
    if (capture == nullptr || capture->mode == CU_STREAM_CAPTURE_MODE_RELAXED) continue;
    if (capture->thread == std::this_thread::get_id() ||
        (capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL && thread_mode == capture->mode)) {
      spoil_capture(*stream);
    }
  }
}

CUresult enqueue(CUstream stream, std::string name, std::function<void()> work) {
  return call("enqueue", Needs::kContext, [&] {
    submit(stream, {std::move(name), std::move(work)});
  });
}

bool is_capturing(CUstream stream) {
  bool answer = false;
  call("is_capturing", Needs::kContext, [&] { answer = own_stream(stream).capture != nullptr; });
  return answer;
}

CUresult unsafe_during_capture(const char* name) {
  const CUresult status = call("unsafe_during_capture", Needs::kContext, forbid_during_capture);
  if (status != CUDA_SUCCESS) report(name, "refused");
  return status;
}

}  // namespace cuda_double

using namespace cuda_double;

CUresult cuStreamCreate(CUstream* phStream, unsigned Flags) {
  return call("cuStreamCreate", Needs::kContext, [&] {
    require(Flags <= CU_STREAM_NON_BLOCKING, "unknown flags");
    *phStream = Streams::create();
    (*phStream)->context = current_context();
    (*phStream)->waits_for_default = Flags == CU_STREAM_DEFAULT;
  });
}

CUresult cuStreamDestroy(CUstream hStream) {
  return call("cuStreamDestroy", Needs::kContext, [&] {
    wait_for(Streams::get(hStream));
    Streams::destroy(hStream);
  });
}

CUresult cuStreamSynchronize(CUstream hStream) {
  return call("cuStreamSynchronize", Needs::kContext, [&] {
    forbid_during_capture();
    wait_for(own_stream(hStream));
  });
}

CUresult cuEventCreate(CUevent* phEvent, unsigned /*Flags*/) {
  return call("cuEventCreate", Needs::kContext, [&] {
    *phEvent = Events::create();
    (*phEvent)->context = current_context();
  });
}

CUresult cuEventDestroy(CUevent hEvent) {
  return call("cuEventDestroy", Needs::kContext, [&] { Events::destroy(hEvent); });
}

CUresult cuEventRecord(CUevent hEvent, CUstream hStream) {
  return call("cuEventRecord", Needs::kContext, [&] {
    CUstream_st& stream = own_stream(hStream);
    require(Events::get(hEvent).context == stream.context, "the event is another context's",
            CUDA_ERROR_INVALID_HANDLE);
    // CUDA allows this, but the host could never wait for such an event.
    spoil_capture(stream);
    *hEvent = {stream.context, &stream, stream.finished + stream.pending.size()};
  });
}

CUresult cuEventSynchronize(CUevent hEvent) {
  return call("cuEventSynchronize", Needs::kContext, [&] {
    forbid_during_capture();
    wait_for(Events::get(hEvent));
  });
}

// Work is never done when first asked about, and always the second time.
CUresult cuEventQuery(CUevent hEvent) {
  return call("cuEventQuery", Needs::kContext, [&] {
    forbid_during_capture();
    CUevent_st& event = Events::get(hEvent);
    if (event.stream == nullptr || event.stream->finished >= event.position) return;
    require(std::exchange(event.was_queried, true), "", CUDA_ERROR_NOT_READY);
    wait_for(event);
  });
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return call("cuThreadExchangeStreamCaptureMode", Needs::kInit,
              [&] { std::swap(*mode, thread_mode); });
}

CUresult cuStreamBeginCapture(CUstream hStream, CUstreamCaptureMode mode) {
  return call("cuStreamBeginCapture", Needs::kContext, [&] {
    CUstream_st& stream = own_stream(hStream);
    require(&stream == hStream, "the default stream cannot be captured",
            CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    require(!stream.capture, "the stream is being captured already", CUDA_ERROR_ILLEGAL_STATE);
    stream.capture = std::make_unique<Capture>(Capture{mode, std::this_thread::get_id()});
  });
}

CUresult cuStreamEndCapture(CUstream hStream, CUgraph* phGraph) {
  std::unique_ptr<Capture> capture;
  // The capture ends even if this call is made to fail.
  call("end of capture", Needs::kContext,
       [&] { capture = std::move(own_stream(hStream).capture); });
  *phGraph = nullptr;
  return call("cuStreamEndCapture", Needs::kContext, [&] {
    require(capture != nullptr, "the stream is not being captured", CUDA_ERROR_ILLEGAL_STATE);
    require(capture->mode == CU_STREAM_CAPTURE_MODE_RELAXED ||
                capture->thread == std::this_thread::get_id(),
            "another thread began the capture", CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD);
    require(!capture->is_spoiled, "the capture has been spoiled",
            CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    *phGraph = Graphs::create();
    **phGraph = {current_context(), std::make_shared<std::vector<Work>>(std::move(capture->work))};
  });
}

CUresult cuGraphInstantiate(CUgraphExec* phGraphExec, CUgraph hGraph, unsigned long long flags) {
  return call("cuGraphInstantiate", Needs::kContext, [&] {
    require(flags == 0, "the double knows no flags", CUDA_ERROR_NOT_SUPPORTED);
    const CUgraph_st& graph = Graphs::get(hGraph);
    *phGraphExec = Executables::create();
    **phGraphExec = {graph};
  });
}

CUresult cuGraphLaunch(CUgraphExec hGraphExec, CUstream hStream) {
  return call("cuGraphLaunch", Needs::kContext, [&] {
    const CUgraph_st& graph = Executables::get(hGraphExec);
    require(graph.context == current_context(), "the graph is another context's");
    spoil_capture(own_stream(hStream));
    for (const Work& work : *graph.work) submit(hStream, work);
  });
}

CUresult cuGraphDestroy(CUgraph hGraph) {
  return call("cuGraphDestroy", Needs::kInit, [&] { Graphs::destroy(hGraph); });
}

CUresult cuGraphExecDestroy(CUgraphExec hGraphExec) {
  return call("cuGraphExecDestroy", Needs::kInit, [&] { Executables::destroy(hGraphExec); });
}
