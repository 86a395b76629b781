#include "tcpx/streams.hpp"

#include <utility>

namespace rdma_probe::tcpx {

bool LineSplitter::feed(std::string_view bytes, const LineHandler& handle) {
  constexpr std::size_t max_line_bytes = std::size_t{64} << 10;
  for (auto end = bytes.find('\n'); end != std::string_view::npos; end = bytes.find('\n')) {
    pending_ += bytes.substr(0, end);
    bytes.remove_prefix(end + 1);
    if (!finish(handle)) return false;
  }
  pending_ += bytes;
  return pending_.size() <= max_line_bytes || finish(handle);
}

bool LineSplitter::finish(const LineHandler& handle) {
  if (pending_.ends_with('\r')) pending_.pop_back();
  return pending_.empty() || handle(std::exchange(pending_, {}));
}

bool LogDecoder::feed(std::string_view bytes, const LineHandler& handle) {
  constexpr std::size_t header_bytes = 8;  // the stream, three zeros and a big-endian length
  while (!bytes.empty()) {
    const bool in_payload = payload_left_ > 0;
    const std::string_view part = bytes.substr(0, in_payload ? payload_left_ : header_bytes - header_.size());
    bytes.remove_prefix(part.size());
    if (in_payload) {
      payload_left_ -= part.size();
      if (!streams_[stream_].feed(part, handle)) return false;
    } else if ((header_ += part).size() == header_bytes) {
      stream_ = header_.front();
      for (const unsigned char byte : header_.substr(4)) payload_left_ = payload_left_ << 8 | byte;
      header_.clear();
    }
  }
  return true;
}

bool LogDecoder::finish(const LineHandler& handle) {
  for (auto& stream : streams_) {
    if (!stream.second.finish(handle)) return false;
  }
  return true;
}

}  // namespace rdma_probe::tcpx
