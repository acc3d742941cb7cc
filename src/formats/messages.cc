#include "formats/messages.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <climits>

#include "core/error.h"

namespace flowstone {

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

}  // namespace flowstone
