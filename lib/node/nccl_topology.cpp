#include "node/nccl_topology.hpp"

#include <algorithm>
#include <map>

#include "base/error.hpp"
#include "base/text.hpp"
#include "node/patience.hpp"

namespace rdma_probe::node {
namespace {

struct ListedPlace {
  std::string cpu;
  std::vector<std::string> switches;  // top first
};

// `words` are those of a tag, cut at blanks, quotes and equals signs.
std::string attribute_in(const std::vector<std::string>& words, std::string_view name) {
  const auto found = std::find(words.begin(), words.end(), name);
  return words.end() - found > 1 ? to_lower(found[1]) : "";
}

// By PCI address. Only the nesting of <cpu> and <pci> matters, and NCCL's own reader takes no more of XML than this.
std::map<std::string, ListedPlace> read_listed_places(std::string_view xml) {
  constexpr std::size_t deepest = 16;
  std::map<std::string, ListedPlace> places;
  ListedPlace here;
  for (std::size_t start = 0; (start = xml.find('<', start)) != std::string_view::npos;) {
    const bool comment = xml.substr(start).starts_with("<!--");
    const std::size_t end = xml.find(comment ? "-->" : ">", start);
    if (end == std::string_view::npos || here.switches.size() > deepest) return {};
    const std::string_view tag = xml.substr(start + 1, end - start - 1);
    start = end;
    const std::vector<std::string> words = split(tag, " \t\n=\"'");
    if (comment || words.empty()) continue;
    if (words.front() == "cpu") here = {"cpu" + attribute_in(words, "numaid")};
    if (words.front() == "/pci" && !here.switches.empty()) here.switches.pop_back();
    if (words.front() != "pci") continue;
    const std::string address = attribute_in(words, "busid");
    places[address] = here;
    if (!tag.ends_with('/')) here.switches.push_back(address);
  }
  return places;
}

}  // namespace

void place_as_in_nccl_topology(std::string_view xml, NodeModel& model) {
  const std::map<std::string, ListedPlace> places = read_listed_places(xml);
  const auto is_listed = [&](const Gpu& gpu) { return places.contains(gpu.pci.address); };
  if (std::none_of(model.gpus.begin(), model.gpus.end(), is_listed)) return;
  const auto place = [&](PciFunction& function) {
    auto found = places.find(function.address);
    // NCCL knows all of a card's functions by the first.
    if (found == places.end()) found = places.find(function.address.substr(0, function.address.rfind('.')) + ".0");
    if (found == places.end()) return;
    function.host_bridge = found->second.cpu;
    function.bridges = found->second.switches;
  };
  for (Gpu& gpu : model.gpus) place(gpu.pci);
  for (Nic& nic : model.nics) {
    if (nic.pci) place(*nic.pci);
    if (nic.data_direct) place(*nic.data_direct);
  }
}

std::optional<std::string> follow_nccl_topology(const NcclSettings& nccl, NodeModel& model) {
  constexpr std::size_t max_bytes = std::size_t{1} << 20;
  if (model.gpus.empty()) return std::nullopt;
  const NcclSetting* chosen = nccl.find("NCCL_TOPO_FILE");
  const Path file = chosen != nullptr ? chosen->value : "/var/run/nvidia-topologyd/virtualTopology.xml";
  const auto read = [file] { return is_regular_file(file) ? read_text_file(file, max_bytes) : ""; };
  const std::string xml = run_with_patience<std::string>({read}, 2s).front().value_or("");
  place_as_in_nccl_topology(xml, model);
  if (chosen == nullptr || !xml.empty()) return std::nullopt;
  return fmt::format("NCCL_TOPO_FILE={} cannot be read, so GPUs and NICs were paired as the PCI tree shows them",
                     file.string());
}

}  // namespace rdma_probe::node
