#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace rdma_probe::tcpx {

// Returns false to end the stream. So do the `feed` functions, once a handler has.
using LineHandler = std::function<bool(std::string_view)>;

// Cuts bytes into lines, however they arrive. A line of more than 64 KiB comes in pieces.
class LineSplitter {
 public:
  bool feed(std::string_view bytes, const LineHandler& handle);
  // Hands over a last line that has no line end.
  bool finish(const LineHandler& handle);

 private:
  std::string pending_;
};

// The log of a container without a terminal: frames with an 8-byte header, which interleave stdout and stderr and may
// end in the middle of a line.
class LogDecoder {
 public:
  bool feed(std::string_view bytes, const LineHandler& handle);
  bool finish(const LineHandler& handle);

 private:
  std::string header_;
  char stream_ = 0;
  std::size_t payload_left_ = 0;
  std::map<char, LineSplitter> streams_;
};

}  // namespace rdma_probe::tcpx
