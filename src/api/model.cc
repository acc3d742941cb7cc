#include "flowstone/model.h"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>

#include "api/access.h"
#include "formats/checkpoint.h"
#include "formats/file.h"
#include "formats/messages.h"
#include "graph/graph_def_import.h"

namespace flowstone::api {
namespace {

namespace fs = std::filesystem;
using Tags = std::set<std::string>;

constexpr const char* kInitSignature = "__saved_model_init_op";

std::string read_all(const fs::path& path) {
  const File file = open_file(path, "rb");
  std::string bytes(fs::file_size(path), '\0');
  if (std::fread(bytes.data(), 1, bytes.size(), file.get()) != bytes.size()) {
    fail_on_file("read", path, errno);
  }
  return bytes;
}

// Without one, protobuf logs to stderr.
struct SilentCollector : google::protobuf::io::ErrorCollector {
  void AddError(int /*line*/, int /*column*/, const std::string& /*message*/) override {}
};

proto::SavedModel read_saved_model(const fs::path& folder) {
  const fs::path text_file = folder / "saved_model.pbtxt";
  const fs::path binary_file = folder / "saved_model.pb";
  const bool is_text = !fs::exists(binary_file) && fs::exists(text_file);
  const fs::path& file = is_text ? text_file : binary_file;
  SilentCollector silent;
  google::protobuf::TextFormat::Parser parser;
  parser.AllowUnknownField(true);
  parser.RecordErrorsTo(&silent);
  proto::SavedModel model;
  const std::string bytes = read_all(file);
  if (!(is_text ? parser.ParseFromString(bytes, &model) : parse(bytes, model)) ||
      model.meta_graphs().empty()) {
    throw Error(Code::kDataLoss, text("{} is damaged, or is no SavedModel", file.string()));
  }
  return model;
}

template <class Names>
std::string listed(const Names& names) {
  std::string list;
  for (const std::string& name : names) list += (list.empty() ? "" : ", ") + name;
  return "{" + list + "}";
}

template <class Value>
const Value& lookup(const std::map<std::string, Value>& map, const std::string& key,
                    std::string_view kind) {
  if (const auto found = map.find(key); found != map.end()) return found->second;
  Tags keys;
  for (const auto& entry : map) keys.insert(entry.first);
  throw Error(Code::kNotFound, text("the model has no {} '{}', only {}", kind, key, listed(keys)));
}

const proto::MetaGraphDef& choose_graph(const proto::SavedModel& model, const Tags& tags) {
  if (tags.empty() && model.meta_graphs_size() == 1) return model.meta_graphs(0);
  std::map<std::string, const proto::MetaGraphDef*> by_tags;
  for (const proto::MetaGraphDef& meta : model.meta_graphs()) {
    const auto& own = meta.meta_info_def().tags();
    by_tags.emplace(listed(Tags(own.begin(), own.end())), &meta);
  }
  return *lookup(by_tags, listed(tags.empty() ? Tags{"serve"} : tags), "graph tagged");
}

void add_names(const std::string& key, const proto::TensorInfo& info,
               std::map<std::string, std::string>& names) {
  if (info.has_coo_sparse()) {
    names[key + "/indices"] = info.coo_sparse().indices_tensor_name();
    names[key + "/values"] = info.coo_sparse().values_tensor_name();
    names[key + "/dense_shape"] = info.coo_sparse().dense_shape_tensor_name();
  } else if (info.has_composite_tensor()) {
    int position = 0;
    for (const proto::TensorInfo& part : info.composite_tensor().components()) {
      names[text("{}/{}", key, position++)] = part.name();
    }
  } else {
    names[key] = info.name();
  }
}

std::map<std::string, Signature> signatures_of(const proto::MetaGraphDef& meta) {
  std::map<std::string, Signature> signatures;
  for (const auto& [name, stored] : meta.signature_def()) {
    if (name.starts_with("__saved_model_")) continue;
    Signature& signature = signatures[name];
    for (const auto& [key, info] : stored.inputs()) add_names(key, info, signature.inputs);
    for (const auto& [key, info] : stored.outputs()) add_names(key, info, signature.outputs);
  }
  return signatures;
}

const proto::CollectionDef& collection(const proto::MetaGraphDef& meta, const std::string& key) {
  const auto found = meta.collection_def().find(key);
  return found == meta.collection_def().end() ? proto::CollectionDef::default_instance()
                                              : found->second;
}

Feeds asset_feeds(const proto::MetaGraphDef& meta, const fs::path& folder) {
  std::map<std::string, std::string> files;  // by tensor, since an asset may be listed both ways
  for (const auto& packed : collection(meta, "saved_model_assets").any_list().value()) {
    proto::AssetFileDef asset;
    if (!parse(packed.value(), asset)) {
      throw Error(Code::kDataLoss, text("the assets of {} are damaged", folder.string()));
    }
    files[asset.tensor_info().name()] = asset.filename();
  }
  for (const auto& asset : meta.asset_file_def()) {
    files[asset.tensor_info().name()] = asset.filename();
  }
  Feeds feeds;
  for (const auto& [tensor, file] : files) {
    feeds.emplace_back(tensor, (folder / "assets" / file).string());
  }
  return feeds;
}

std::optional<std::string> init_op_of(const proto::MetaGraphDef& meta) {
  if (const auto found = meta.signature_def().find(kInitSignature);
      found != meta.signature_def().end() && !found->second.outputs().empty()) {
    return found->second.outputs().begin()->second.name();
  }
  for (const char* key : {"saved_model_main_op", "legacy_init_op"}) {
    const auto& names = collection(meta, key).node_list().value();
    if (!names.empty()) return names[0];
  }
  return std::nullopt;
}

void restore_and_initialize(const Session& session, const proto::MetaGraphDef& meta,
                            const fs::path& folder) {
  const auto node_named = [&](const std::string& name) {
    return session.graph().operation(name.substr(0, name.rfind(':')));
  };
  const Feeds assets = asset_feeds(meta, folder);
  const fs::path variables = folder / "variables" / "variables";
  // A model without variables may have a saver and no checkpoint.
  const bool has_variables = collection(meta, "variables").bytes_list().value_size() > 0;
  if (meta.has_saver_def() && (has_variables || checkpoint_exists(variables))) {
    Feeds feeds = assets;
    feeds.emplace_back(meta.saver_def().filename_tensor_name(), variables.string());
    session.run(node_named(meta.saver_def().restore_op_name()), feeds);
  }
  if (const auto init = init_op_of(meta)) session.run(node_named(*init), assets);
}

}  // namespace

Model::Model(const fs::path& path, const ModelOptions& options)
    : Session(Graph(), options.session) {
  guarded([&] {
    flowstone::Graph& engine = Access::state(graph())->graph;
    const ImportOptions anywhere{.clear_devices = true};
    const bool is_within = path.stem() == "saved_model" && !fs::is_directory(path) &&
                           fs::exists(path.parent_path() / "variables");
    if (!fs::is_directory(path) && !is_within) {
      check(options.tags.empty(), "{} is no SavedModel's folder, so has no tags", path.string());
      const std::string bytes = read_all(path);
      try {
        import_graph_def(engine, bytes, anywhere);
      } catch (const flowstone::Error& error) {
        throw Error(static_cast<Code>(error.code()), text("{}: {}", path.string(), error.what()));
      }
      if (engine.size() == 0) throw Error(Code::kDataLoss, path.string() + " holds no nodes");
      return;
    }
    const fs::path folder = is_within ? path.parent_path() : path;
    const proto::SavedModel model = read_saved_model(folder);
    const proto::MetaGraphDef& meta = choose_graph(model, options.tags);
    import_graph_def(engine, meta.graph_def(), anywhere);
    signatures_ = signatures_of(meta);
    restore_and_initialize(*this, meta, folder);
  });
}

std::map<std::string, Array> Model::predict(const Feeds& inputs,
                                            const std::string& signature) const {
  const Signature& chosen = lookup(signatures_, signature, "signature");
  Feeds feeds;
  for (const Feed& input : inputs) {
    const auto* key = std::get_if<std::string>(&Access::target(Access::target(input)));
    feeds.push_back(key != nullptr ? Access::redirected(input, lookup(chosen.inputs, *key, "input"))
                                   : input);
  }
  std::vector<Endpoint> fetches;
  fetches.reserve(chosen.outputs.size());
  for (const auto& output : chosen.outputs) fetches.emplace_back(output.second);
  std::vector<Array> values = run_all(fetches, feeds);
  std::map<std::string, Array> results;
  auto value = values.begin();
  for (const auto& output : chosen.outputs) results.emplace(output.first, std::move(*value++));
  return results;
}

}  // namespace flowstone::api
