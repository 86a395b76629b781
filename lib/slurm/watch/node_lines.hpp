#pragma once

#include <array>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "watch/sample.hpp"

// The nodes answer on their standard output, so no port has to be open. srun mixes their lines, and keeps one whole
// only up to 1 KiB.
namespace rdma_probe::watch {

inline constexpr std::string_view line_mark = "rdma-probe-watch";

std::string ready_line(std::string_view node, Duration shortest_interval);
std::string sample_lines(std::string_view node, const std::vector<NicSample>& nics);
std::string failure_line(std::string_view node, std::string_view reason);

enum class NodeStage : std::uint8_t { silent, ready, reported, failed };

// What the nodes have said so far. Any other output, such as that of a site's task prolog, is passed over.
class Answers {
 public:
  explicit Answers(const std::vector<std::string>& nodes);

  void take(std::string_view output);
  std::size_t count(NodeStage stage) const { return counts_.at(static_cast<std::size_t>(stage)); }
  std::vector<std::string> nodes_at(NodeStage stage) const;
  Duration shortest_interval() const { return shortest_interval_; }
  // Gives up on the nodes at this stage.
  void fail(NodeStage stage, const std::string& reason);
  // For a new step: the nodes that were ready have to say so again.
  void restart();
  // Moves out the samples and the failures.
  void finish(JobSample& sample);

 private:
  struct NodeAnswer {
    NodeStage stage = NodeStage::silent;
    std::string hex;
    std::vector<NicSample> nics;
    std::string reason;
  };

  void take_line(std::string_view line);
  void set_stage(NodeAnswer& answer, NodeStage stage, std::string reason = "");

  std::map<std::string, NodeAnswer, std::less<>> nodes_;
  std::array<std::size_t, 4> counts_{};
  std::string unfinished_line_;
  Duration shortest_interval_{};
};

}  // namespace rdma_probe::watch
