#pragma once

#include <string>
#include <string_view>

#include "base/files.hpp"

namespace rdma_probe::report {

inline constexpr std::size_t max_report_bytes = std::size_t{512} << 20;

// The text of a saved report. A large file is mapped, so that only the part being read takes memory.
class ReportText {
 public:
  // Throws as read_text_file() does.
  explicit ReportText(const Path& path);
  ReportText(std::string text, Path origin) : path_(std::move(origin)), copy_(std::move(text)) {}
  ~ReportText();
  ReportText(const ReportText&) = delete;
  ReportText& operator=(const ReportText&) = delete;

  const Path& path() const { return path_; }
  std::string_view text() const { return mapped_.empty() ? copy_ : mapped_; }
  // Gives back the pages read so far. The text stays valid.
  void release_pages() const;

 private:
  Path path_;
  std::string_view mapped_;
  std::string copy_;
};

}  // namespace rdma_probe::report
