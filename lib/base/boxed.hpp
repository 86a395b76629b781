#pragma once

#include <memory>

#include "base/fields.hpp"

namespace rdma_probe {
inline namespace base {

// Like std::optional, but an absent value takes no more room than a pointer. It is for what is large and mostly absent
// in a record of which a run has hundreds of thousands.
template <class T>
class Boxed {
 public:
  using value_type = T;

  Boxed() = default;
  Boxed(T value) : value_(std::make_unique<T>(std::move(value))) {}
  Boxed(const std::optional<T>& value) : value_(value ? std::make_unique<T>(*value) : nullptr) {}
  Boxed(const Boxed& other) : value_(other ? std::make_unique<T>(*other) : nullptr) {}
  Boxed(Boxed&&) noexcept = default;
  Boxed& operator=(Boxed other) noexcept {
    value_.swap(other.value_);
    return *this;
  }

  bool has_value() const { return value_ != nullptr; }
  explicit operator bool() const { return has_value(); }
  T& operator*() const { return *value_; }
  T* operator->() const { return value_.get(); }
  T value_or(T other) const { return value_ ? *value_ : other; }
  void reset() { value_.reset(); }
  T& emplace(T value = {}) { return *(*this = std::move(value)); }

 private:
  std::unique_ptr<T> value_;
};

template <class T>
inline constexpr bool is_optional<Boxed<T>> = true;

}  // namespace base
}  // namespace rdma_probe
