struct Arguments {
  const void* values;
  long long count;
  long long bytes;  // of one: 4 or 8
  long long low;
  long long limit;
  unsigned long long* offender;
};

extern "C" __global__ void run(const Arguments a) {
  const long long threads = (long long)gridDim.x * blockDim.x;
  for (long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x; i < a.count; i += threads) {
    const long long value = a.bytes == 4 ? static_cast<const int*>(a.values)[i]
                                         : static_cast<const long long*>(a.values)[i];
    if (value < a.low || value >= a.limit) atomicMin(a.offender, 0ULL);
  }
}
