#include "base/json.hpp"
#include "watch/ranking.hpp"

namespace rdma_probe::watch {

std::string document_text(const Ranking& ranking) {
  const ExitStatus verdict = ranking.verdict();
  Json document = Json::object();
  document["schema"] = "rdma-probe-watch/1";
  document["job"] = ranking.job;
  document["interval_s"] = ranking.interval_s;
  document["verdict"] = verdict == ExitStatus::healthy ? "healthy"
                        : verdict == ExitStatus::fault ? "faulty"
                                                       : "untested";
  document["absent_nodes"] = to_json_value(ranking.absent_nodes);
  document["nics"] = to_json_value(ranking.nics);
  return dump_json(document);
}

}  // namespace rdma_probe::watch
