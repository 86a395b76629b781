#pragma once

#include "job/test_requests.hpp"
#include "patrol/drains.hpp"

namespace rdma_probe::patrol {

// The nodes that jobs have asked the patrol to test. A request is a reason for a scan and no more, and since anyone can
// forge one, each user can cause only a few scans that drain nothing.
class Requests {
 public:
  // Drops those that need no scan, and those of users who have had their share.
  Requests(DrainRecord& record, const SlurmNodes& nodes);

  // Those whose users may still have a scan.
  Nodes nodes() const;
  // A line for each request that was dropped, or that will be served.
  std::vector<std::string> take_remarks() { return std::exchange(remarks_, {}); }
  // Before Slurm is asked for the nodes, since even a job that never starts holds others up.
  void charge_for(const Nodes& nodes);
  // Ends the requests for these nodes, and takes the charge back from those who were right.
  void close(const Nodes& tested, const Nodes& drained);

 private:
  bool has_scans_left(uid_t user) const;
  std::set<std::string> users_of(const Nodes& nodes) const;

  DrainRecord& record_;
  std::vector<job::TestRequest> waiting_;
  std::vector<std::string> remarks_;
};

}  // namespace rdma_probe::patrol
