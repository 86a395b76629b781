#pragma once

#include <list>
#include <map>
#include <set>

#include "model/run_record.hpp"

namespace rdma_probe::report {

// With a comma in front, so that labels can simply be added together. An empty label is the same as none.
std::string metric_label(std::string_view name, std::string_view value);

// A file for node_exporter's textfile collector. One repeated series would make the collector drop the whole file, so
// the last value for a set of labels stands.
class Metrics {
 public:
  // Its values by their labels.
  using Gauge = std::map<std::string, double>;

  // `name` lacks "rdma_probe_". A gauge without values is left out.
  Gauge& gauge(std::string_view name, std::string_view help);
  // Of several runs, it gives the sums and the gravest verdict.
  void add_run(const RunRecord& report);
  // The same, but the report's trials are gone afterwards, and their memory is used again.
  void add_run_dropping_results(RunRecord& report);
  std::string text() const;

 private:
  struct Family {
    std::string_view name;
    std::string_view help;
    Gauge gauge;
  };

  void add_totals(const RunRecord& report);

  std::list<Family> families_;
  std::set<std::string> nodes_;
  Verdict verdict_ = Verdict::healthy;
};

}  // namespace rdma_probe::report
