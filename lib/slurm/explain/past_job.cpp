#include "explain/past_job.hpp"

#include <netdb.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/hostlist.hpp"
#include "base/text.hpp"
#include "node/patience.hpp"
#include "site/job_output.hpp"

namespace rdma_probe::explain {
namespace {

std::vector<std::string> addresses_of(const std::string& name) {
  const addrinfo wish{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  std::vector<std::string> addresses;
  if (getaddrinfo(name.c_str(), nullptr, &wish, &found) != 0) return addresses;
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next) {
    char text[NI_MAXHOST];
    if (getnameinfo(entry->ai_addr, entry->ai_addrlen, text, sizeof text, nullptr, 0, NI_NUMERICHOST) == 0)
      addresses.push_back(plain_address(text));
  }
  return addresses;
}

}  // namespace

PastJob find_past_job(const std::string& id) {
  slurm::check_job_id(id);
  std::vector<slurm::Row> rows = slurm::squeue({"--states=all", "--jobs=" + id, "--format=%i|%A"}, 2);
  if (rows.empty()) {
    throw UsageError(
        "Slurm knows no job {0}: it forgets a job some minutes after its end. Name the job's output instead, as in "
        "`rdma-probe explain slurm-{0}.out`; `sacct -X -j {0} -o WorkDir%80,NodeList%80` shows its folder and nodes",
        id);
  }
  std::ranges::sort(rows, [](const slurm::Row& a, const slurm::Row& b) { return natural_less(a[0], b[0]); });
  if (rows.size() > 1 && rows.front()[0].find('_') != std::string::npos)
    throw UsageError("job {} is an array; name one of its tasks, such as --job {}", id, rows.front()[0]);
  PastJob past;
  // The components of a heterogeneous job share the first one's output.
  for (const slurm::Row& row : rows) {
    const site::SlurmJob job(row[1]);
    const std::vector<std::string> nodes = job.nodes("NodeList");
    if (nodes.empty() && job.count("Restarts") == 0) throw UsageError("job {} has not run, so it has no output", id);
    past.nodes.insert(past.nodes.end(), nodes.begin(), nodes.end());
    if (&row != &rows.front()) continue;
    for (const std::string& name : {job.text("StdErr"), job.text("StdOut")}) {
      const Path file = site::with_patterns_filled(name, job);
      if (!name.empty() && std::ranges::count(past.logs, file) == 0) past.logs.push_back(file);
    }
  }
  return past;
}

void look_up_addresses(JobLog& log) {
  Places& places = log.places();
  const auto is_unplaced = [&](const Event& event) {
    return !event.node.empty() && !event.peer.empty() && places.place_of(event.peer).node.empty();
  };
  if (std::ranges::none_of(log.events(), is_unplaced)) return;
  const Deadline deadline(5s);
  std::vector<std::function<std::vector<std::string>()>> questions;
  for (const std::string& node : places.job_nodes())
    questions.emplace_back([=] { return deadline.expired() ? std::vector<std::string>() : addresses_of(node); });
  const auto answers = node::run_with_patience(std::move(questions), 1s);
  for (std::size_t i = 0; i < answers.size(); ++i) {
    for (const std::string& address : answers[i].value_or(std::vector<std::string>()))
      places.learn_address(address, {places.job_nodes()[i]});
  }
}

}  // namespace rdma_probe::explain
