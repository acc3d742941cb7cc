#pragma once

#include <map>
#include <set>

#include "flowstone/session.h"

#pragma GCC visibility push(default)
namespace flowstone::api {

// A way to call a SavedModel: the names of its tensors, by key. The parts of a sparse tensor have
// the keys "key/indices", "key/values" and "key/dense_shape".
struct Signature {
  std::map<std::string, std::string> inputs;
  std::map<std::string, std::string> outputs;
};

struct ModelOptions {
  // Picks one graph of a SavedModel. By default its only one, or else that tagged "serve".
  std::set<std::string> tags = {};
  SessionOptions session = {};
};

// A session on a graph from a file, ready to run.
class Model : public Session {
 public:
  // A SavedModel's folder, or a frozen GraphDef, binary or text.
  explicit Model(const std::filesystem::path& path, const ModelOptions& options = {});

  const std::map<std::string, Signature>& signatures() const { return signatures_; }

  // All outputs of a signature, from inputs named by its keys.
  std::map<std::string, Array> predict(const Feeds& inputs,
                                       const std::string& signature = "serving_default") const;

 private:
  std::map<std::string, Signature> signatures_;
};

}  // namespace flowstone::api
#pragma GCC visibility pop
