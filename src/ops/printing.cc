// Ops that show tensors as text.

#include <atomic>
#include <fstream>
#include <iostream>

#include "ops/common.h"

namespace flowstone {
namespace {

struct PrintCount : Resource {
  std::atomic<int64_t> runs = 0;
};

void print_data(KernelContext& k) {
  k.set_output(0, k.input(0));
  const int64_t first_n = k.attr("first_n").as_int();
  if (first_n >= 0 && k.state<PrintCount>().runs++ >= first_n) return;
  std::string line = k.attr("message").as_string();
  for (int i = 1; i < k.num_inputs(); ++i) {
    line += "[" + k.input(i).summarize(k.attr("summarize").as_int()) + "]";
  }
  std::cerr << line + "\n";
}

void print_text(KernelContext& k) {
  constexpr std::string_view kFile = "file://";
  const std::string line = *k.input(0).data<std::string>() + k.attr("end").as_string();
  const std::string& stream = k.attr("output_stream").as_string();
  if (stream.starts_with(kFile)) {
    std::ofstream file(stream.substr(kFile.size()), std::ios::app | std::ios::binary);
    if (!(file << line << std::flush)) fail(Code::kNotFound, "cannot append to {}", stream);
    return;
  }
  require(stream == "stdout" || stream == "stderr" || stream.starts_with("log("),
          "unknown output_stream '{}'", stream);
  (stream == "stdout" ? std::cout : std::cerr) << line << std::flush;
}

// In quotes, with C's escapes.
std::string as_literal(std::string_view string) {
  constexpr std::string_view kNamed = "\t\n\r\"'\\";
  std::string literal = "\"";
  for (const char c : string) {
    if (const std::size_t i = kNamed.find(c); i != std::string_view::npos) {
      literal += {'\\', "tnr\"'\\"[i]};
    } else if (c >= ' ' && c <= '~') {
      literal += c;
    } else {
      literal += text("\\{:03o}", static_cast<unsigned char>(c));
    }
  }
  return literal + '"';
}

// Nests brackets as NumPy does. Each axis shows `edge` entries at either end, or all if negative.
void append_nested(const Tensor& x, int64_t edge, int depth, std::string& out) {
  if (x.rank() == 0) {
    out += x.dtype() == DType::kString ? as_literal(*x.data<std::string>()) : x.summarize(1);
    return;
  }
  const std::string gap =
      x.rank() == 1 ? " " : std::string(x.rank() - 1, '\n') + std::string(depth + 1, ' ');
  const int64_t count = x.dim(0);
  out += '[';
  for (int64_t i = 0; i < count; ++i) {
    if (i > 0) out += gap;
    if (i == edge && count - edge > edge) {
      out += "...";
      i = count - edge - 1;
    } else {
      append_nested(x.rows(i, i + 1).reshaped(x.shape().slice(1)), edge, depth + 1, out);
    }
  }
  out += ']';
}

// The template's text between its placeholders.
std::vector<std::string_view> pieces_of(const Node& node) {
  const std::string& placeholder = node.attr("placeholder").as_string();
  require(!placeholder.empty(), "the placeholder must not be empty");
  std::vector<std::string_view> pieces;
  std::string_view rest = node.attr("template").as_string();
  for (auto at = rest.find(placeholder); at != std::string::npos; at = rest.find(placeholder)) {
    pieces.push_back(rest.substr(0, at));
    rest.remove_prefix(at + placeholder.size());
  }
  pieces.push_back(rest);
  return pieces;
}

void format_shape(ShapeContext& c) {
  const int64_t places = std::ssize(pieces_of(c.node())) - 1;
  require(places == c.num_inputs(), "the template has {} placeholders for {} inputs", places,
          c.num_inputs());
  c.set_output(0, {});
}

void format_kernel(KernelContext& k) {
  const std::vector<std::string_view> pieces = pieces_of(k.node());
  std::string& out = *k.allocate().data<std::string>();
  out = pieces[0];
  for (int i = 0; i < k.num_inputs(); ++i) {
    append_nested(k.input(i), k.attr("summarize").as_int(), 0, out);
    out += pieces[i + 1];
  }
}

const OpDef kOps[] = {
    {.signature = "Print(input: T, data: U) -> (output: T); T: type; U: list(type); "
                  "message: string = ''; first_n: int = -1; summarize: int = 3",
     .shape = shape_of_input,
     .gradient = pass_gradient,
     .kernel = print_data,
     .effect = Effect::kStateful},
    {.signature = "PrintV2(input: string) -> (); output_stream: string = 'stderr'; "
                  "end: string = '\n'",
     .shape = [](ShapeContext& c) { c.with_rank(0, 0); },
     .kernel = print_text,
     .effect = Effect::kStateful},
    {.signature = "StringFormat(inputs: T) -> (output: string); T: list(type); "
                  "template: string = '%s'; placeholder: string = '%s'; summarize: int = 3",
     .shape = format_shape,
     .gradient = no_gradient,
     .kernel = format_kernel},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone
