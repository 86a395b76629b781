#include <fmt/format.h>

#include <map>
#include <set>

#include "base/hostlist.hpp"
#include "base/text.hpp"
#include "report/html/markup.hpp"
#include "report/html/pictures.hpp"
#include "report/standing.hpp"
#include "report/wording.hpp"

namespace rdma_probe::report {
namespace {

// The faulty ones come first.
constexpr std::size_t most_leaves = 8;
constexpr std::size_t most_characters = 20;
constexpr double column = 148;
constexpr double box_width = 136;
constexpr double box_height = 44;
constexpr double leaf_top = 150;

struct Leaf {
  std::string name;
  std::string above;  // a switch, or a host list of those side by side
  std::set<std::string> nodes;
  const Finding* fault = nullptr;
};

std::vector<Leaf> known_leaves(const RunRecord& report) {
  std::map<std::string, Leaf, decltype(&natural_less)> by_name(natural_less);
  for (const NicRef nic : report.nics()) {
    const std::vector<std::string>& switches = report.switches_above(nic);
    if (switches.empty()) continue;
    const Leaf first{switches.back(), switches.size() > 1 ? switches[switches.size() - 2] : ""};
    by_name.try_emplace(switches.back(), first).first->second.nodes.insert(report.nodes[nic.node].name);
  }
  const NamedNics named(report);
  std::vector<Leaf> leaves;
  for (const Finding& finding : report.findings) {
    if (finding.kind != FindingKind::path && finding.kind != FindingKind::network_switch) continue;
    const auto known = by_name.find(finding.switch_name.value_or(""));
    std::set<std::string> nodes;
    for (const std::uint32_t node : nodes_crossing(named, finding)) nodes.insert(report.nodes[node].name);
    if (known != by_name.end()) {
      known->second.fault = &finding;
    } else if (!nodes.empty() && nodes.size() < report.nodes.size()) {
      leaves.push_back({"", "", nodes, &finding});
    }
  }
  if (by_name.empty() && !leaves.empty()) {
    Leaf rest;
    for (const Inventory& node : report.nodes) rest.nodes.insert(node.name);
    for (const Leaf& leaf : leaves)
      std::erase_if(rest.nodes, [&](const std::string& name) { return leaf.nodes.contains(name); });
    leaves.push_back(std::move(rest));
  }
  for (auto& entry : by_name) leaves.push_back(std::move(entry.second));
  if (leaves.size() > most_leaves)
    std::stable_partition(leaves.begin(), leaves.end(), [](const Leaf& leaf) { return leaf.fault != nullptr; });
  return leaves;
}

std::string label_svg(double x, double y, const std::string& text, std::string_view style = "") {
  const std::string shown =
      text.size() > most_characters ? "…" + printable(text.substr(text.size() - most_characters + 1)) : text;
  return fmt::format(R"(<text x="{}" y="{}" text-anchor="middle" class="{}">{}{}</text>)", x, y, style,
                     text_element("title", text), escape_html(shown));
}

std::string box_svg(double x, double top, const std::string& name, const std::string& detail) {
  return fmt::format(R"(<rect class="switch" x="{}" y="{}" width="{}" height="{}" rx="4"/>)", x - box_width / 2, top,
                     box_width, box_height) +
         label_svg(x, top + 18, name, "strong") + label_svg(x, top + 35, detail);
}

}  // namespace

std::string switch_picture_html(const RunRecord& report) {
  std::vector<Leaf> leaves = known_leaves(report);
  const std::size_t count = leaves.size();
  if (count < 2) return "";
  leaves.resize(std::min(count, most_leaves));
  std::map<std::string, double> spines;
  for (const Leaf& leaf : leaves) spines[leaf.above] = 0;
  const double width = column * static_cast<double>(leaves.size());
  std::string cables;
  std::string boxes;
  double place = 0.5;
  for (auto& [name, x] : spines) {
    x = place++ * width / static_cast<double>(spines.size());
    boxes += box_svg(x, 1, name.empty() ? "spines" : name, name.empty() ? "names unknown" : "above the leaves");
  }
  std::vector<std::string> keys;
  for (std::size_t index = 0; index < leaves.size(); ++index) {
    const Leaf& leaf = leaves[index];
    const double x = column * (static_cast<double>(index) + 0.5);
    const auto cable = [&](std::string_view style, double offset) {
      return fmt::format(R"(<path class="{}" d="M{} {}L{} {}"/>)", style, x + offset, leaf_top,
                         spines[leaf.above] + offset, box_height + 1);
    };
    cables += cable("cable", 0);
    const std::string name = !leaf.name.empty() ? leaf.name : leaf.fault != nullptr ? "leaf" : "other leaves";
    boxes += box_svg(x, leaf_top, name, fold_hostlist({leaf.nodes.begin(), leaf.nodes.end()}));
    if (leaf.fault == nullptr) continue;
    cables += cable("bad-cable", x > spines[leaf.above] ? 30 : -30);
    boxes += label_svg(x, leaf_top + box_height + 17, "✕ " + leaf.fault->code.name(), "strong");
    const std::vector<std::string> hops = leaf.fault->hops.value_or(std::vector<std::string>());
    keys.push_back(fmt::format("The dashed cable: {}{}.", finding_label(*leaf.fault),
                               hops.empty() ? "" : ", at " + join(hops, " and ")));
  }
  const std::string caption = count > leaves.size() ? fmt::format("{} of the job's {} leaves", leaves.size(), count)
                                                    : "The job's leaves and their uplinks";
  return svg_figure_html(caption, static_cast<std::size_t>(width), static_cast<std::size_t>(leaf_top + box_height) + 24,
                         cables + boxes) +
         list_html("ul", keys);
}

}  // namespace rdma_probe::report
