#pragma once

// A compact encoding of records between our own programs. It has no field names, so both ends must be one version.
// JSON costs the coordinator about twenty times more per message, which is too much at ten thousand nodes.

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>

#include "base/error.hpp"
#include "base/fields.hpp"

namespace rdma_probe {
inline namespace base {

class DecodeError : public Error {
 public:
  DecodeError() : Error("a malformed message arrived") {}
};

class Encoder {
 public:
  explicit Encoder(std::string& bytes) : bytes_(bytes) {}

  template <class T>
  void operator()(const T& value) {
    if constexpr (Record<T>) {
      value.visit_fields([this](std::string_view, auto& field) { (*this)(field); });
    } else if constexpr (is_optional<T>) {
      put(value.has_value());
      if (value) (*this)(*value);
    } else if constexpr (std::is_same_v<T, double>) {
      put(std::bit_cast<std::uint64_t>(value));
    } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      put(static_cast<std::uint64_t>(value));
    } else if constexpr (std::is_same_v<T, std::string>) {
      put(value.size());
      bytes_ += value;
    } else if constexpr (requires { value.known(); }) {
      (*this)(value.name());
    } else if constexpr (requires { value.first; }) {
      (*this)(value.first);
      (*this)(value.second);
    } else {
      put(value.size());
      for (const auto& item : value) (*this)(item);
    }
  }

 private:
  void put(std::uint64_t number) {
    for (; number >= 0x80; number >>= 7) bytes_ += static_cast<char>(number | 0x80);
    bytes_ += static_cast<char>(number);
  }

  std::string& bytes_;
};

// Containers grow as their items are read, so a false count cannot reserve memory.
class Decoder {
 public:
  explicit Decoder(std::string_view bytes) : rest_(bytes) {}

  template <class T>
  void operator()(T& value) {
    if constexpr (Record<T>) {
      value.visit_fields([this](std::string_view, auto& field) { (*this)(field); });
    } else if constexpr (is_optional<T>) {
      if (take() != 0) (*this)(value.emplace(typename T::value_type{}));
    } else if constexpr (std::is_same_v<T, double>) {
      value = std::bit_cast<double>(take());
      require(std::isfinite(value));
    } else if constexpr (NamedEnum<T>) {
      const std::uint64_t number = take();
      require(number < enum_names(T{}).size());
      value = static_cast<T>(number);
    } else if constexpr (std::is_integral_v<T>) {
      const std::uint64_t number = take();
      value = static_cast<T>(number);
      require(static_cast<std::uint64_t>(value) == number);
    } else if constexpr (requires { value.known(); }) {
      std::string name;
      (*this)(name);
      value = T(name);
    } else if constexpr (std::is_same_v<T, std::string>) {
      const std::uint64_t size = take();
      require(size <= rest_.size());
      value = rest_.substr(0, size);
      rest_.remove_prefix(size);
    } else if constexpr (requires { typename T::mapped_type; }) {
      for (std::uint64_t left = take(); left > 0; --left) {
        typename T::key_type key{};
        (*this)(key);
        (*this)(value[key]);
      }
    } else {
      for (std::uint64_t left = take(); left > 0; --left) (*this)(value.emplace_back());
    }
  }

  void finish() const { require(rest_.empty()); }

 private:
  static void require(bool holds) {
    if (!holds) throw DecodeError();
  }

  std::uint64_t take() {
    std::uint64_t number = 0;
    for (unsigned shift = 0;; shift += 7) {
      require(!rest_.empty() && shift < 64);
      const auto byte = static_cast<unsigned char>(rest_.front());
      rest_.remove_prefix(1);
      number |= std::uint64_t{byte & 0x7FU} << shift;
      if (byte < 0x80) return number;
    }
  }

  std::string_view rest_;
};

template <class T>
std::string encode(const T& value) {
  std::string bytes;
  Encoder{bytes}(value);
  return bytes;
}

template <class T>
T decode(std::string_view bytes) {
  T value{};
  Decoder decoder(bytes);
  decoder(value);
  decoder.finish();
  return value;
}

}  // namespace base
}  // namespace rdma_probe
