#include "nodeconf/features.hpp"

#include <algorithm>
#include <cctype>
#include <set>

#include "base/text.hpp"

namespace rdma_probe::nodeconf {
namespace {

bool fits_in_feature(unsigned char c) { return (c < 128 && std::isalnum(c) != 0) || c == '_' || c == '.' || c == '-'; }

bool is_any_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::find(words.begin(), words.end(), word) != words.end();
}

// The words outside brackets, as in "Xeon(R)" and "POWER8 (raw)", in the characters that a feature may hold.
std::vector<std::string> plain_words(std::string_view text) {
  std::string plain;
  bool bracketed = false;
  for (const char c : text) {
    bracketed = c == '(' || (bracketed && c != ')');
    if (c == '+' && !bracketed) {
      plain += "plus";
    } else {
      plain += !bracketed && fits_in_feature(c) ? c : ' ';
    }
  }
  return split(plain, " ");
}

// "13th", "64-Core", and the "0" that Intel once wrote for the first version.
bool is_cpu_filler(const std::string& word) {
  const bool numbered = std::isdigit(static_cast<unsigned char>(word.front())) != 0;
  return word.ends_with("-core") || word.ends_with("-cores") || (numbered && word.ends_with("th")) ||
         is_any_of(word, {"intel", "amd", "genuine", "cpu", "processor", "gen", "0", "-"});
}

std::string fabric_feature(const Nic& nic) {
  if (nic.state == "down" || nic.management_only) return "";
  if (nic.is_slingshot()) return "slingshot";
  if (nic.name.starts_with("hfi1")) return "omnipath";
  return nic.is_rdma() && nic.kind != NicKind::other ? std::string(name_of(nic.kind)) : "";
}

}  // namespace

std::string cpu_feature(std::string_view model) {
  std::vector<std::string> kept;
  for (std::string word : plain_words(model.substr(0, model.find_first_of("@,")))) {
    const std::string lower = to_lower(word);
    if (lower == "with" || lower == "w") break;
    if (is_cpu_filler(lower)) continue;
    // Some generations write their names in capitals.
    if (is_any_of(lower, {"xeon", "platinum", "gold", "silver", "bronze"}))
      word = to_upper(word.substr(0, 1)) + lower.substr(1);
    if (!kept.empty() && lower.starts_with('v') && parse_number<unsigned>(lower.substr(1))) {
      kept.back() += lower;
    } else {
      kept.push_back(std::move(word));
    }
  }
  return join(kept, "-");
}

std::string gpu_feature(std::string_view model) {
  const std::size_t remark = model.find(" (");
  auto words = plain_words(model.substr(0, remark));
  std::erase_if(words, [](const std::string& word) {
    return is_any_of(to_lower(word), {"nvidia", "tesla", "amd", "instinct"});
  });
  return join(words, "-");
}

std::vector<std::string> node_features(const node::NodeModel& model) {
  std::vector<std::string> features;
  const auto add = [&features](const std::string& feature) {
    if (!feature.empty() && std::count(features.begin(), features.end(), feature) == 0) features.push_back(feature);
  };
  for (std::string_view rest = model.cpus.model; !rest.empty();) {
    const std::size_t end = std::min(rest.find(" + "), rest.size());
    add(cpu_feature(rest.substr(0, end)));
    rest.remove_prefix(std::min(end + 3, rest.size()));
  }
  for (const node::Gpu& gpu : model.gpus) {
    if (gpu.unavailable.empty()) add(gpu_feature(gpu.model));
  }
  std::set<std::string> fabrics;
  for (const Nic& nic : model.nics) fabrics.insert(fabric_feature(nic));
  for (const Nic& nic : model.interfaces) fabrics.insert(fabric_feature(nic));
  std::for_each(fabrics.begin(), fabrics.end(), add);
  return features;
}

std::string gpu_type(std::string_view model) {
  std::string type = to_lower(model);
  std::replace(type.begin(), type.end(), ' ', '_');
  type.erase(std::find_if_not(type.begin(), type.end(), fits_in_feature), type.end());
  type.erase(type.find_last_not_of('_') + 1);
  return type;
}

}  // namespace rdma_probe::nodeconf
