#include "cli/node_documents.hpp"

#include "base/json.hpp"

namespace rdma_probe::commands {

std::string document_text(const DevicesDocument& document) { return dump_json(to_json_value(document)); }
std::string document_text(const CountersDocument& document) { return dump_json(to_json_value(document)); }
std::string document_text(const AffinityDocument& document) { return dump_json(to_json_value(document)); }
std::string document_text(const CheckDocument& document) { return dump_json(to_json_value(document)); }
std::string document_text(const CheckState& state) { return dump_json(to_json_value(state)); }

CheckState read_check_state(const Path& file) {
  constexpr std::size_t max_bytes = std::size_t{4} << 20;
  return from_json_value<CheckState>(read_json_file(file, max_bytes), file.string());
}

}  // namespace rdma_probe::commands
