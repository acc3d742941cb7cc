// What a kernel compiled for the host and the stand-in driver know of each other.
#pragma once

namespace cuda_double {

struct Index {
  unsigned x, y, z;
};

struct Entry {
  void (*run)(const void* argument);
  unsigned long argument_bytes;
  unsigned long max_threads;
  // The module lies in [start, end), and its shared memory in [shared, end).
  char* start;
  char* shared;
  char* end;
};

enum class Shuffle { kIndex, kUp, kDown, kXor };

// Changes the last bit, unless `x` is a round number. CUDA's transcendental functions are within a
// few units of that place, and nothing may count on their agreeing with the host's.
float blur(float x);
double blur(double x);

void synchronize_block(int line);
unsigned long shuffle(Shuffle kind, unsigned mask, unsigned long bits, int operand, int width,
                      int line);

}  // namespace cuda_double
