#pragma once

#include "backend/cpu/products/pieces.h"
#include "backend/cpu/products/winograd_transforms.h"

namespace flowstone::products {

// Walks over the tiles of a batch of images, line by line.
class TileCursor {
 public:
  TileCursor(const Shape& out, int64_t tile) : height_(out[2]), width_(out[3]) {
    const int64_t across = divide_up(width_, kWinogradTile);
    const int64_t down = divide_up(height_, kWinogradTile);
    image_ = tile / across / down;
    top_ = tile / across % down * kWinogradTile;
    left_ = tile % across * kWinogradTile;
  }

  void advance() {
    if ((left_ += kWinogradTile) < width_) return;
    left_ = 0;
    if ((top_ += kWinogradTile) < height_) return;
    top_ = 0;
    ++image_;
  }

  // The square of `side` pixels whose corner lies this far above and left of the tile's.
  Patch patch(const Shape& images, int64_t side = kWinogradTile, int64_t above = 0,
              int64_t left_of = 0) const {
    const int64_t* dims = images.begin();
    const int64_t h = top_ - above;
    const int64_t w = left_ - left_of;
    const auto inside = [side](int64_t i) {
      return static_cast<int>(std::clamp<int64_t>(i, 0, side));
    };
    return {((image_ * dims[2] + h) * dims[3] + w) * dims[4],
            dims[3] * dims[4],
            dims[4],
            inside(-h),
            inside(dims[2] - h),
            inside(-w),
            inside(dims[3] - w)};
  }

 private:
  int64_t height_;
  int64_t width_;
  int64_t image_;
  int64_t top_;
  int64_t left_;
};

}  // namespace flowstone::products
