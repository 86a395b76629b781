#pragma once

#include <map>
#include <string>
#include <vector>

#include "model/assessment.hpp"

namespace rdma_probe::plan {

// Gathers what a run has to say, and from it the verdict.
class Remarks {
 public:
  void fault(Finding finding) { findings_.push_back(std::move(finding)); }
  // Beyond the first few of a code, warnings about NICs and links are only counted.
  void warn(Finding warning);
  // A warning that also keeps the verdict from being `healthy`.
  void could_not_test(Finding warning);
  void note(const std::string& text);

  void conclude(Assessment& assessment);

 private:
  struct Surplus {
    std::size_t seen = 0;
    std::vector<std::string> nodes;
  };

  std::vector<Finding> findings_;
  std::vector<Finding> warnings_;
  std::vector<std::string> notes_;
  std::map<std::string, Surplus> surplus_by_code_;
  bool incomplete_ = false;
};

Finding about_fabric(std::string code, std::string reason);
Finding about_node(const std::string& node, std::string code, std::string reason);
// "n[01-04]", cut short where even that is long.
std::string brief_hostlist(std::vector<std::string> nodes);

}  // namespace rdma_probe::plan
