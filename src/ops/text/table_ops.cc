// Lookup tables. The ops without "V2" pass a table as a resource too, not as a string reference.

#include <algorithm>

#include "formats/byte_stream.h"
#include "ops/text/common.h"
#include "ops/text/table.h"

namespace flowstone {
namespace {

constexpr int64_t kWholeLine = -2;
constexpr int64_t kLineNumber = -1;

template <bool kIsMutable>
void make_table(KernelContext& k) {
  const Attr* shape = find_attr(k.node().attrs, "value_shape");
  k.state<Table>(k.attr("key_dtype").as_dtype(), k.attr("value_dtype").as_dtype(),
                 shape == nullptr ? Shape() : shape->as_shape(), kIsMutable);
  k.set_output(0, Tensor::scalar(k.state_handle()));
}

Table& table_of(const KernelContext& k) {
  const Tensor& handle = k.input(0);
  Table* table = handle.size() == 1 ? dynamic_cast<Table*>(handle.data<Handle>()->get()) : nullptr;
  if (table == nullptr) fail(Code::kInvalidArgument, "the handle is not that of a table");
  return *table;
}

std::vector<std::string> read_lines(const std::string& path, int64_t wanted) {
  ByteStream stream(path);
  std::vector<std::string> lines;
  for (std::string line; std::ssize(lines) != wanted && stream.read_line(line);) {
    require(!lines.empty() || line.size() < 2 || (line[0] == '\0') == (line[1] == '\0'),
            "{} looks like UTF-16 text; save it as UTF-8", path);
    std::erase(line, '\r');
    lines.push_back(line);
  }
  // Blank lines at the end shift no line's number.
  while (!lines.empty() && lines.back().empty()) lines.pop_back();
  require(wanted < 0 || std::ssize(lines) == wanted, "vocab_size is {}, but {} has {} lines",
          wanted, path, lines.size());
  const auto blank = std::find(lines.begin(), lines.end(), "");
  require(blank == lines.end(), "line {} of {} is blank", blank - lines.begin() + 1, path);
  return lines;
}

std::optional<std::string_view> field_of(std::string_view line, int64_t index, char delimiter) {
  if (index == kWholeLine) return line;
  for (int64_t i = 0; i < index; ++i) {
    const std::size_t end = line.find(delimiter);
    if (end == std::string_view::npos) return std::nullopt;
    line.remove_prefix(end + 1);
  }
  return line.substr(0, line.find(delimiter));
}

std::string_view number_hint(std::string_view field, int64_t line) {
  if (field.starts_with('"')) return "; quotes have no meaning in a table's file";
  const bool has_digits = field.find_first_of("0123456789") != std::string_view::npos;
  return line == 0 && !has_digits ? "; is it a header row?" : "";
}

Tensor read_column(const KernelContext& k, const std::vector<std::string>& lines, int64_t index,
                   DType dtype) {
  const std::string& delimiter = k.attr("delimiter").as_string();
  require(delimiter.size() == 1, "the delimiter must be one character");
  require(index >= kWholeLine, "there is no column {}", index);
  require(index != kLineNumber || dtype == DType::kInt64, "line numbers are int64, not {}", dtype);
  Tensor column(dtype, {std::ssize(lines)});
  for (int64_t i = 0; i < std::ssize(lines); ++i) {
    if (index == kLineNumber) {
      column.data<int64_t>()[i] = i;
      continue;
    }
    const auto refuse = [&](const std::string& problem) {
      fail(Code::kInvalidArgument, "line {} of {}, {}, {}", i + 1, only_string(k.input(1)),
           excerpt(lines[i]), problem);
    };
    const std::optional<std::string_view> field = field_of(lines[i], index, delimiter[0]);
    if (!field) {
      if (stripped(lines[i]).empty()) refuse("is blank");
      refuse(text("has no column {}; is its separator not {}?", index, excerpt(delimiter)));
    } else if (dtype == DType::kString) {
      column.data<std::string>()[i] = *field;
    } else if (!parse_number(*field, column, i)) {
      refuse(
          text("has {} in place of a valid {}{}", excerpt(*field), dtype, number_hint(*field, i)));
    }
  }
  return column;
}

void fill_from_file(KernelContext& k) {
  Table& table = table_of(k);
  const std::vector<std::string> lines =
      read_lines(only_string(k.input(1)), k.attr("vocab_size").as_int());
  table.import(read_column(k, lines, k.attr("key_index").as_int(), table.key_dtype()),
               read_column(k, lines, k.attr("value_index").as_int(), table.value_dtype()));
}

void export_entries(KernelContext& k) {
  const Table& table = table_of(k);
  require(table.key_dtype() == k.output_dtype(0) && table.value_dtype() == k.output_dtype(1),
          "the table maps {} to {}", table.key_dtype(), table.value_dtype());
  auto [keys, values] = table.contents();
  k.set_output(0, std::move(keys));
  k.set_output(1, std::move(values));
}

void find(KernelContext& k) { k.set_output(0, table_of(k).find(k.input(1), k.input(2))); }
void insert(KernelContext& k) { table_of(k).insert(k.input(1), k.input(2)); }
void remove_keys(KernelContext& k) { table_of(k).remove(k.input(1)); }
void import_entries(KernelContext& k) { table_of(k).import(k.input(1), k.input(2)); }
void count_entries(KernelContext& k) { k.set_output(0, Tensor::scalar(table_of(k).size())); }

void handle_shape(ShapeContext& c) { c.with_rank(0, 0); }
void find_shape(ShapeContext& c) { c.set_output(0, c.input(1) + c.input(2)); }
void export_shape(ShapeContext& c) { c.set_output(0, {kUnknown}); }
void filename_shape(ShapeContext& c) { c.with_rank(1, 0); }

OpDef table_op(std::string_view signature, void (*shape)(ShapeContext&),
               void (*kernel)(KernelContext&)) {
  return {.signature = signature,
          .shape = shape,
          .gradient = no_gradient,
          .kernel = kernel,
          .effect = Effect::kStateful};
}

#define BOTH_VERSIONS(name, rest, shape, kernel) \
  table_op(name rest, shape, kernel), table_op(name "V2" rest, shape, kernel)
#define NEW_TABLE                                                                      \
  "() -> (table_handle: resource); container: string = ''; shared_name: string = ''; " \
  "use_node_name_sharing: bool = false; key_dtype: type; value_dtype: type"
#define TAKES_ENTRIES \
  "(table_handle: resource, keys: Tin, values: Tout) -> (); Tin: type; Tout: type"

const OpDef kOps[] = {
    BOTH_VERSIONS("HashTable", NEW_TABLE, scalar_outputs, make_table<false>),
    BOTH_VERSIONS("MutableHashTable", NEW_TABLE, scalar_outputs, make_table<true>),
    BOTH_VERSIONS("MutableHashTableOfTensors", NEW_TABLE "; value_shape: shape = []",
                  scalar_outputs, make_table<true>),
    BOTH_VERSIONS("LookupTableFind",
                  "(table_handle: resource, keys: Tin, default_value: Tout) -> (values: Tout); "
                  "Tin: type; Tout: type",
                  find_shape, find),
    BOTH_VERSIONS("LookupTableSize", "(table_handle: resource) -> (size: int64)", scalar_outputs,
                  count_entries),
    BOTH_VERSIONS("LookupTableInsert", TAKES_ENTRIES, handle_shape, insert),
    BOTH_VERSIONS("LookupTableImport", TAKES_ENTRIES, handle_shape, import_entries),
    BOTH_VERSIONS("LookupTableExport",
                  "(table_handle: resource) -> (keys: Tkeys, values: Tvalues); Tkeys: type; "
                  "Tvalues: type",
                  export_shape, export_entries),
    BOTH_VERSIONS(
        "InitializeTable",
        "(table_handle: resource, keys: Tkey, values: Tval) -> (); Tkey: type; Tval: type",
        handle_shape, import_entries),
    BOTH_VERSIONS("InitializeTableFromTextFile",
                  "(table_handle: resource, filename: string) -> (); key_index: int; "
                  "value_index: int; vocab_size: int = -1; delimiter: string = '\t'",
                  filename_shape, fill_from_file),
    table_op("LookupTableRemoveV2(table_handle: resource, keys: Tin) -> (); Tin: type",
             handle_shape, remove_keys),
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone
