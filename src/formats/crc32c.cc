#include "formats/crc32c.h"

#include <algorithm>
#include <array>
#include <cstring>

namespace flowstone {
namespace {

constexpr std::uint32_t kPolynomial = 0x82f63b78;  // bits reversed
constexpr std::size_t kStride = 16;

// kTables[k][b] is what byte b adds when k more bytes follow it, so a stride's bytes are looked up
// independently of each other.
constexpr auto kTables = [] {
  std::array<std::array<std::uint32_t, 256>, kStride> tables{};
  for (std::uint32_t byte = 0; byte < 256; ++byte) {
    std::uint32_t crc = byte;
    for (auto& table : tables) {
      for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) * kPolynomial);
      table[byte] = crc;
    }
  }
  return tables;
}();

std::uint32_t advance(std::uint32_t crc, std::string_view bytes) {
  for (; bytes.size() >= kStride; bytes.remove_prefix(kStride)) {
    std::uint32_t head = 0;
    std::memcpy(&head, bytes.data(), sizeof head);
    head ^= crc;
    crc = 0;
    // The bytes that do not wait for the last stride's result go first.
#pragma GCC unroll 16
    for (std::size_t following = 0; following < kStride; ++following) {
      const std::size_t i = kStride - 1 - following;
      const std::uint8_t byte = i < sizeof head ? head >> (8 * i) : bytes[i];
      crc ^= kTables[following][byte];
    }
  }
  for (const std::uint8_t byte : bytes) crc = (crc >> 8) ^ kTables[0][(crc ^ byte) & 0xff];
  return crc;
}

using Word = std::uint32_t __attribute__((vector_size(16)));
constexpr std::size_t kDegree = 209;

// advance() over the whole words of `bytes`, several times faster. The polynomial divides
// y^209 + y^144 + y^54 + y^39 + y^14 + 1 for y = x, and so for y = x^128, a shift by one word.
// Dividing by that takes five exclusive ors for each word, and leaves 209 words for the tables.
std::uint32_t advance_words(std::uint32_t crc, std::string_view bytes) {
  constexpr std::size_t kBatch = 1024;
  std::array<Word, kDegree + kBatch> quotient{};  // the last kDegree words, then the new ones
  quotient[0][0] = crc;                           // which reaches the first word alone
  const char* next = bytes.data();
  const auto reduced_word = [&](std::size_t i) {
    Word word;
    std::memcpy(&word, next + i * sizeof word, sizeof word);
    return word ^ quotient[i] ^ quotient[i + 14] ^ quotient[i + 39] ^ quotient[i + 54] ^
           quotient[i + 144];
  };
  for (std::size_t left = bytes.size() / sizeof(Word) - kDegree; left > 0;) {
    const std::size_t count = std::min(left, kBatch);
    for (std::size_t i = 0; i < count; ++i) quotient[kDegree + i] = reduced_word(i);
    std::memmove(quotient.data(), quotient.data() + count, kDegree * sizeof(Word));
    next += count * sizeof(Word);
    left -= count;
  }
  std::fill_n(quotient.begin() + kDegree, kDegree, Word{});
  std::array<Word, kDegree> remainder{};
  for (std::size_t i = 0; i < kDegree; ++i) remainder[i] = reduced_word(i);
  return advance(0, {reinterpret_cast<const char*>(remainder.data()), sizeof remainder});
}

// The product of two polynomials modulo kPolynomial. The highest bit is the constant term.
std::uint32_t multiply(std::uint32_t a, std::uint32_t b) {
  std::uint32_t product = 0;
  for (; a != 0; a <<= 1) {
    product ^= (a >> 31) * b;
    b = (b >> 1) ^ ((b & 1) * kPolynomial);
  }
  return product;
}

}  // namespace

std::uint32_t join_crcs(std::uint32_t first, std::uint32_t second, std::uint64_t second_size) {
  // Each byte that follows multiplies a checksum by x^8.
  for (std::uint32_t power = 1U << 23; second_size != 0; second_size >>= 1) {
    if ((second_size & 1) != 0) first = multiply(first, power);
    power = multiply(power, power);
  }
  return first ^ second;
}

std::uint32_t crc32c(std::string_view bytes, std::uint32_t previous) {
  std::uint32_t crc = ~previous;
  if (bytes.size() >= 4 * kDegree * sizeof(Word)) {
    crc = advance_words(crc, bytes);
    bytes.remove_prefix(bytes.size() / sizeof(Word) * sizeof(Word));
  }
  return ~advance(crc, bytes);
}

}  // namespace flowstone
