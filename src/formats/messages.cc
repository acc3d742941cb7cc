#include "formats/messages.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <climits>

#include "core/error.h"
#include "formats/byte_stream.h"

namespace flowstone {
namespace {

struct FirstError : google::protobuf::io::ErrorCollector {
  void AddError(int line, int /*column*/, const std::string& error) override {
    if (message.empty()) message = text("line {}: {}", line + 1, error);
  }
  std::string message;
};

bool looks_like_text(std::string_view bytes) {
  bytes = bytes.substr(0, 256);
  return std::all_of(bytes.begin(), bytes.end(), [](unsigned char c) {
    return c >= ' ' || c == '\n' || c == '\r' || c == '\t';
  });
}

}  // namespace

std::string serialize(const google::protobuf::MessageLite& message) {
  const std::size_t size = message.ByteSizeLong();
  require(size <= INT_MAX, "a message cannot be larger than 2 GB, and this one has {} bytes", size);
  std::string bytes(size, '\0');
  google::protobuf::io::ArrayOutputStream array(bytes.data(), static_cast<int>(size));
  {
    google::protobuf::io::CodedOutputStream stream(&array);
    stream.SetSerializationDeterministic(true);
    message.SerializeWithCachedSizes(&stream);
  }
  return bytes;
}

bool parse(std::string_view bytes, google::protobuf::MessageLite& message) {
  return bytes.size() <= INT_MAX &&
         message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
}

void parse_graph_def(std::string_view bytes, proto::GraphDef& message) {
  FirstError error;
  if (looks_like_text(bytes) && bytes.size() <= INT_MAX) {
    const std::string_view source = without_byte_order_mark(bytes);
    google::protobuf::io::ArrayInputStream stream(source.data(), static_cast<int>(source.size()));
    google::protobuf::TextFormat::Parser parser;
    parser.RecordErrorsTo(&error);
    parser.AllowUnknownField(true);
    parser.SetRecursionLimit(100);
    if (parser.Parse(&stream, &message) && (message.node_size() > 0 || message.has_versions())) {
      return;
    }
  }
  if (parse(bytes, message)) return;
  fail(Code::kDataLoss, "this is not a GraphDef, or a damaged one{}",
       error.message.empty() ? "" : " (" + error.message + ")");
}

}  // namespace flowstone
