#include "report/document/report_text.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include <utility>

#include "base/descriptor.hpp"

namespace rdma_probe::report {
namespace {

// Empty for a pipe, a small file or one that needs converting.
std::string_view map_large_report(const Path& path) {
  // Cutting a mapped file short ends its reader with SIGBUS, which is worth risking only where a copy is dear.
  constexpr std::size_t least_bytes = std::size_t{8} << 20;
  std::error_code no_plain_file;
  const std::uintmax_t size = std::filesystem::file_size(path, no_plain_file);
  if (no_plain_file || size < least_bytes || size > max_report_bytes) return {};
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  char first = 0;
  // A newer report may have been renamed over it meanwhile.
  if (!file || read(file.get(), &first, 1) != 1 || first != '{' ||
      std::cmp_not_equal(lseek(file.get(), 0, SEEK_END), size))
    return {};
  const void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  return start == MAP_FAILED ? std::string_view() : std::string_view(static_cast<const char*>(start), size);
}

}  // namespace

ReportText::ReportText(const Path& path) : path_(path), mapped_(map_large_report(path)) {
  if (mapped_.empty()) copy_ = read_text_file(path, max_report_bytes);
}

ReportText::~ReportText() {
  if (!mapped_.empty()) munmap(const_cast<char*>(mapped_.data()), mapped_.size());
}

void ReportText::release_pages() const {
  if (!mapped_.empty()) madvise(const_cast<char*>(mapped_.data()), mapped_.size(), MADV_DONTNEED);
}

}  // namespace rdma_probe::report
