#pragma once

// Protobuf's headers are slow to compile: include this from .cc files only.

#include <string>
#include <string_view>

#include "flowstone/messages.pb.h"

namespace flowstone {

// Equal messages give equal bytes, whatever the order of their maps.
std::string serialize(const google::protobuf::MessageLite& message);

[[nodiscard]] bool parse(std::string_view bytes, google::protobuf::MessageLite& message);

// Binary or text. Bytes that are neither are a DataLoss.
void parse_graph_def(std::string_view bytes, proto::GraphDef& message);

}  // namespace flowstone
