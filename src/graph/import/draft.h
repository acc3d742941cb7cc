#pragma once

#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "graph/function.h"
#include "graph/graph_def_import.h"
#include "graph/op.h"

// A file's nodes are first read into drafts, which can be rewritten and checked as a whole before
// the graph is touched.

namespace flowstone::importing {

// An output of a draft.
struct Link {
  int draft = -1;
  int index = 0;

  explicit operator bool() const { return draft >= 0; }
};

using Links = std::vector<Link>;
using Controls = std::vector<int>;

struct Draft {
  std::string name;
  std::string type;
  Links inputs;
  Controls controls;
  Attrs attrs;
  std::string device;
  std::vector<Shape> shapes;  // of the outputs, as far as the file tells
  std::string refusal;        // why a known op cannot run
  // Filled for a known op from its attrs, and for an unknown one from its consumers.
  std::vector<Signature::Argument> results;
  Links forwarded;           // for a lowered call: what consumers take in place of an output
  bool is_in_file = false;   // by this name, at the top level
  bool is_upgraded = false;  // its handle is a resource, where the file has a string
  Node* node = nullptr;      // once built

  void set_attr(const std::string& attr_name, Attr value);
  void remove_attr(std::string_view attr_name);
};

class Drafts : public std::deque<Draft> {
 public:
  // A helper of draft `owner`, named under it and on its device.
  Link add(int owner, std::string_view name, std::string type, Links inputs, Controls controls = {},
           Attrs attrs = {});
  Link add_constant(int owner, Tensor value, Controls controls);
};

// legacy.cc: restates the ops and attrs of other versions of TensorFlow as those of 1.14.
void upgrade_attrs(Draft& draft, int producer);
void upgrade_ops(Drafts& drafts);

// calls.cc. A function as drafts within their caller.
struct Inlined {
  Links results;
  Controls targets;
};
struct Callee {
  std::vector<DType> arguments;
  std::vector<DType> results;
  std::vector<bool> returns_argument;  // whether result i is argument i
  std::string gradient;                // the name of its custom gradient, if any
  // Its nodes are named under `scope`, and start after `controls`.
  std::function<Inlined(const std::string& scope, const Links& arguments, const Controls& controls)>
      inline_at;
};
bool is_call_op(std::string_view type);
// The names of its attrs that hold functions, in the order that lower_call takes them.
std::vector<std::string> callee_attrs(std::string_view type);
// Turns a call, If, Case or While into an IdentityN of its results. Among Switch nodes, any input
// may be without a value, and then the whole call must not run.
void lower_call(Drafts& drafts, int call, const std::vector<Callee>& callees,
                bool is_among_switches);

// build.cc.
ImportedNodes build(Graph& graph, Drafts& drafts, const ImportOptions& options);

// "name", "name:1" or "^name", whose index is -1.
std::pair<std::string, int> split_endpoint(std::string_view endpoint);

// contexts.cc: finds the branch or loop of each new node from the nodes before it.
class ContextFinder {
 public:
  ContextFinder(Graph& graph, FlowContext* base)
      : graph_(graph), base_(base), first_id_(graph.size()) {}

  void place(Node& node);

 private:
  FlowContext* context_of(Output output);
  FlowContext* deeper(FlowContext* a, FlowContext* b);
  FlowContext* add(FlowContext context);

  Graph& graph_;
  FlowContext* base_;
  int first_id_;
  std::map<std::pair<FlowContext*, std::string>, FlowContext*> loops_;
  std::map<std::tuple<FlowContext*, int64_t, int>, FlowContext*> branches_;
  std::unordered_map<FlowContext*, int> depths_;
  std::unordered_map<const Node*, Output> originals_;  // of what Identity nodes pass on
};

}  // namespace flowstone::importing
