#pragma once

// WAV files of 16-bit PCM. Samples are float32 in [-1, 1], shaped [frames, channels].

#include <string>
#include <string_view>

#include "core/tensor.h"

namespace flowstone {

struct Sound {
  Tensor samples;
  int64_t sample_rate = 0;
};

Sound decode_wav(std::string_view bytes);
std::string encode_wav(const Sound& sound);

}  // namespace flowstone
