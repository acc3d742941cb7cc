#include "descriptors.h"

using namespace cuda_double;

namespace {

struct Normalisation {
  Array image, parameters;
  double epsilon;

  Normalisation(cudnnBatchNormMode_t mode, const Array& image, const Array& parameters,
                double epsilon)
      : image(image), parameters(parameters), epsilon(epsilon) {
    require(mode == CUDNN_BATCHNORM_SPATIAL, kUnsupported,
            "the stand-in only has the spatial mode");
    Sizes dims(image.dims.size(), 1);
    dims[1] = image.dims[1];
    require(parameters.dims == dims, kBad, "the parameters are not one for each channel");
    require(parameters.type == std::max(image.type, kFloat), kBad,
            "the parameters' type does not suit the image's");
    require(epsilon >= CUDNN_BN_MIN_EPSILON, kBad, "epsilon is too small");
  }

  double count() const { return static_cast<double>(image.batch() * image.positions()); }

  // Calls `visit` with each element's index and channel.
  template <class Visit>
  void each(const Visit& visit) const {
    for (int64_t i = 0, size = image.size(); i < size; ++i) visit(i, i % image.channels());
  }

  template <class Term>
  Values sum(const Term& term, double divisor = 1) const {
    Values sums(image.channels());
    each([&](int64_t i, int64_t c) { sums[c] += term(i, c); });
    for (double& value : sums) value /= divisor;
    return sums;
  }

  Values mean(const Values& xs) const {
    return sum([&](int64_t i, int64_t) { return xs[i]; }, count());
  }

  Values variance(const Values& xs, const Values& means, double divisor) const {
    return sum([&](int64_t i, int64_t c) { return std::pow(xs[i] - means[c], 2); }, divisor);
  }

  Values inverse_deviation(const Values& xs, const Values& means) const {
    Values values = variance(xs, means, count());
    for (double& value : values) value = 1 / std::sqrt(value + epsilon);
    return values;
  }

  // Reads the old average even when the factor is one, as the formula does.
  void update(void* average, const Values& latest, double factor) const {
    Values values = parameters.read(average);
    for (std::size_t c = 0; c < values.size(); ++c)
      values[c] = latest[c] * factor + values[c] * (1 - factor);
    parameters.write(average, values);
  }
};

void require_both_or_neither(const void* first, const void* second) {
  if (first || second) require_device_memory({first, second});
}

}  // namespace

cudnnStatus_t cudnnBatchNormalizationForwardTraining(
    cudnnHandle_t handle, cudnnBatchNormMode_t mode, const void* alpha, const void* beta,
    const cudnnTensorDescriptor_t xDesc, const void* x, const cudnnTensorDescriptor_t yDesc,
    void* y, const cudnnTensorDescriptor_t bnScaleBiasMeanVarDesc, const void* bnScale,
    const void* bnBias, double exponentialAverageFactor, void* resultRunningMean,
    void* resultRunningVariance, double epsilon, void* resultSaveMean,
    void* resultSaveInvVariance) {
  return answer(__func__, [&, call = __func__] {
    require_handle(handle);
    const Normalisation norm(mode, described(xDesc), described(bnScaleBiasMeanVarDesc), epsilon);
    require(described(yDesc) == norm.image, kBad, "the images are described differently");
    require_device_memory({x, y, bnScale, bnBias});
    require_both_or_neither(resultRunningMean, resultRunningVariance);
    require_both_or_neither(resultSaveMean, resultSaveInvVariance);
    require(!overlap(x, xDesc->bytes(), y, yDesc->bytes()), kBad, "the result overlaps the input");
    handle->run(call, kFailed, [=, blend = xDesc->blend(alpha, beta)] {
      const Values xs = norm.image.read(x), means = norm.mean(xs);
      const Values inverses = norm.inverse_deviation(xs, means);
      const Values scales = norm.parameters.read(bnScale), biases = norm.parameters.read(bnBias);
      Values ys(xs.size());
      norm.each([&](int64_t i, int64_t c) {
        ys[i] = (xs[i] - means[c]) * inverses[c] * scales[c] + biases[c];
      });
      norm.image.write(y, ys, blend);
      if (resultRunningMean) {
        norm.update(resultRunningMean, means, exponentialAverageFactor);
        // This variance is the unbiased one.
        norm.update(resultRunningVariance, norm.variance(xs, means, norm.count() - 1),
                    exponentialAverageFactor);
      }
      if (resultSaveMean) {
        norm.parameters.write(resultSaveMean, means);
        norm.parameters.write(resultSaveInvVariance, inverses);
      }
    });
  });
}

cudnnStatus_t cudnnBatchNormalizationBackward(
    cudnnHandle_t handle, cudnnBatchNormMode_t mode, const void* alphaDataDiff,
    const void* betaDataDiff, const void* alphaParamDiff, const void* betaParamDiff,
    const cudnnTensorDescriptor_t xDesc, const void* x, const cudnnTensorDescriptor_t dyDesc,
    const void* dy, const cudnnTensorDescriptor_t dxDesc, void* dx,
    const cudnnTensorDescriptor_t dBnScaleBiasDesc, const void* bnScale, void* dBnScaleResult,
    void* dBnBiasResult, double epsilon, const void* savedMean, const void* savedInvVariance) {
  return answer(__func__, [&, call = __func__] {
    require_handle(handle);
    const Normalisation norm(mode, described(xDesc), described(dBnScaleBiasDesc), epsilon);
    require(described(dyDesc) == norm.image && described(dxDesc) == norm.image, kBad,
            "the images are described differently");
    require_device_memory({x, dy, dx, bnScale, dBnScaleResult, dBnBiasResult});
    require_both_or_neither(savedMean, savedInvVariance);
    const std::size_t bytes = xDesc->bytes();
    require(!overlap(x, bytes, dx, bytes) && !overlap(dy, bytes, dx, bytes), kBad,
            "the result overlaps an input");
    const Blend data_blend = xDesc->blend(alphaDataDiff, betaDataDiff);
    const Blend parameter_blend = xDesc->blend(alphaParamDiff, betaParamDiff);
    handle->run(call, kFailed, [=] {
      Values xs = norm.image.read(x);
      const Values dys = norm.image.read(dy), scales = norm.parameters.read(bnScale);
      const Values means = savedMean ? norm.parameters.read(savedMean) : norm.mean(xs);
      const Values inverses =
          savedMean ? norm.parameters.read(savedInvVariance) : norm.inverse_deviation(xs, means);
      norm.each([&](int64_t i, int64_t c) { xs[i] = (xs[i] - means[c]) * inverses[c]; });
      const Values d_biases = norm.sum([&](int64_t i, int64_t) { return dys[i]; });
      const Values d_scales = norm.sum([&](int64_t i, int64_t) { return dys[i] * xs[i]; });
      const double count = norm.count();
      Values dxs(xs.size());
      norm.each([&](int64_t i, int64_t c) {
        dxs[i] = scales[c] * inverses[c] * (dys[i] - (d_biases[c] + xs[i] * d_scales[c]) / count);
      });
      norm.image.write(dx, dxs, data_blend);
      norm.parameters.write(dBnScaleResult, d_scales, parameter_blend);
      norm.parameters.write(dBnBiasResult, d_biases, parameter_blend);
    });
  });
}
