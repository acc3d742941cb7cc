#pragma once

#include <shared_mutex>
#include <string>
#include <unordered_map>

#include "core/tensor.h"

namespace flowstone {

// A hash table from integers or strings to tensors of one shape. Threads may share it.
class Table : public Resource {
 public:
  // One that is not mutable is filled once, by import().
  Table(DType key_dtype, DType value_dtype, Shape value_shape, bool is_mutable);

  DType key_dtype() const { return key_dtype_; }
  DType value_dtype() const { return value_dtype_; }
  int64_t size() const;

  Tensor find(const Tensor& keys, const Tensor& fallback) const;
  void insert(const Tensor& keys, const Tensor& values);
  void remove(const Tensor& keys);
  // Replaces the contents. If it fails, they stay as they were.
  void import(const Tensor& keys, const Tensor& values);
  // Keys and values, in an order that depends only on the calls so far.
  std::pair<Tensor, Tensor> contents() const;

 private:
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  void check_keys(const Tensor& keys) const;
  void check_entries(const Tensor& keys, const Tensor& values) const;
  void require_mutable() const;
  void require_initialized() const;
  // These two need the lock.
  void put(const Tensor& keys, const Tensor& values);
  bool has_same_entries(const Table& other) const;

  const DType key_dtype_;
  const DType value_dtype_;
  const Shape value_shape_;
  const bool is_mutable_;

  mutable std::shared_mutex mutex_;
  bool is_initialized_;
  // From a key's bytes to its row. The entries fill the first rows of the two tensors.
  std::unordered_map<std::string, int64_t, Hash, std::equal_to<>> rows_;
  Tensor keys_;
  Tensor values_;
};

}  // namespace flowstone
