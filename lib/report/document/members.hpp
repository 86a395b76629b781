#pragma once

#include "base/json_writer.hpp"
#include "model/run_record.hpp"

// The document's members, listed once for the writer and the reader. Most are the record's own fields. The others are
// held in a struct of names, which the writer fills in from the record and the reader turns into indexes.
namespace rdma_probe::report {

struct RunNames {
  std::string schema;
  Open<Mode> mode;
  std::optional<Open<Verdict>> verdict;
};

// Those that come before the nodes and the results.
template <class Run>
auto run_members(Run& run, RunNames& names) {
  return Members{[&](auto&& member) {
    member("schema", names.schema);
    member("mode", names.mode);
    member("verdict", names.verdict);
    member("elapsed_s", run.elapsed_s);
    member("interrupted", run.interrupted);
    member("version", run.version);
    member("started_at", run.started_at);
    member("finished_at", run.finished_at);
    member("cluster", run.cluster);
    member("job_id", run.job_id);
    member("step_id", run.step_id);
    member("rounds", run.rounds);
    member("bidirectional", run.settings.bidirectional);
    member("memory", IfSet{run.memory});
    member("options", run.options);
    member("findings", run.findings);
    member("warnings", run.warnings);
    member("notes", run.notes);
    member("policy", run.policy);
    member("started_at_unix_ms", run.timeline.started_at_unix_ms);
    member("events", IfSet{run.timeline.events});
    member("series", IfSet{run.timeline.series});
    member("soak", run.timeline.soak);
    member("collectives", IfSet{run.collectives});
  }};
}

// Without its devices.
template <class Node>
auto node_members(Node& node) {
  return Members{[&](auto&& member) {
    member("name", node.name);
    member("standing", node.standing);
    member("machine_id", IfSet{node.machine_id});
    member("switches", node.switches);
    member("gpus", node.gpus);
    member("absence", node.absence);
    member("nccl", node.nccl);
  }};
}

// A NIC, and the address that it used.
struct NicName {
  std::string_view node;
  std::string_view device;
  int port = 1;
  std::optional<int> gid_index;
  std::string_view address;
};

struct DeviceNames : NicName {
  std::optional<NicKind> kind;
  std::string_view pci;
  std::string_view switch_name;
  std::optional<int> switch_port;
  std::optional<std::string> switch_port_name;
  std::optional<std::string> model;
  std::optional<std::string> guid;
  std::optional<AddressType> address_type;
};

template <class Entry>
auto device_members(Entry& entry, DeviceNames& names) {
  return Members{[&](auto&& member) {
    member("name", names.device);
    member("port", names.port);
    member("kind", names.kind);
    member("state", IfSet{entry.nic.state});
    member("status", entry.summary.status);
    member("rail", entry.summary.rail);
    member("numa_node", entry.nic.numa_node);
    member("netdev", IfSet{entry.nic.netdev});
    member("pci", IfSet{names.pci});
    member("firmware", IfSet{entry.nic.firmware});
    member("lid", entry.nic.lid);
    member("mtu_bytes", entry.nic.mtu_bytes);
    member("rate_gbps", entry.nic.rate_gbps);
    member("line_rate_gbps", entry.summary.line_rate_gbps);
    member("switch_name", IfSet{names.switch_name});
    member("switch_port", names.switch_port);
    member("switch_port_name", names.switch_port_name);
    member("model", names.model);
    member("guid", names.guid);
    member("send_gbps", entry.summary.send_gbps);
    member("receive_gbps", entry.summary.receive_gbps);
    member("latency_us", entry.summary.latency_us);
    member("peer_percent", entry.summary.peer_percent);
    member("gid_index", names.gid_index);
    member("address", IfSet{names.address});
    member("address_type", names.address_type);
  }};
}

enum class ResultStatus : std::uint8_t { ok, failed };
RDMA_PROBE_ENUM_NAMES(ResultStatus, "ok", "failed")

// What kind of result it is. One of a kind that this release does not know may have any shape.
struct ResultKind {
  std::optional<Test> test;
  std::optional<Transport> transport = Transport::rc;
  std::string_view purpose = "measure";
  std::optional<ResultStatus> status = ResultStatus::ok;
  RDMA_PROBE_FIELDS(test, transport, purpose, status)
};

struct ResultNames {
  NicName server;
  NicName client;
  bool client_listens = false;
  std::optional<double> line_rate_percent;
  std::optional<std::string_view> error;
  std::optional<FailureKind> error_kind;
  std::optional<Side> error_side;
};

template <class Facts>
auto end_members(Facts& facts, NicName& name) {
  return Members{[&](auto&& member) {
    member("node", name.node);
    member("device", name.device);
    member("port", name.port);
    member("gid_index", name.gid_index);
    member("address", IfSet{name.address});
    member("cpu", facts.cpu);
    member("buffer_numa_node", facts.buffer_numa_node);
    member("limit", facts.limit);
    member("gpu", facts.gpu);
    member("foreign_gbps", facts.foreign_gbps);
  }};
}

template <class SomeTrial>
auto result_members(SomeTrial& trial, ResultKind& kind, ResultNames& names) {
  return Members{[&](auto&& member) {
    auto& outcome = trial.outcome;
    member("server", end_members(outcome.server, names.server));
    member("client", end_members(outcome.client, names.client));
    kind.visit_fields(member);
    member("retest", IfSet{trial.measurement.retest});
    member("shares_nic", IfSet{trial.measurement.shares_nic});
    member("client_listens", IfSet{names.client_listens});
    member("size_bytes", trial.measurement.size_bytes);
    member("qps", trial.measurement.qps);
    member("round", trial.round);
    member("rail", trial.rail);
    member("matched", IfSet{trial.matched});
    member("line_rate_percent", names.line_rate_percent);
    member("error", names.error);
    member("error_kind", names.error_kind);
    member("error_side", names.error_side);
    member("bandwidth_gbps", outcome.bandwidth_gbps);
    member("message_rate_mpps", outcome.message_rate_mpps);
    member("latency_us", outcome.latency_us);
    member("uncertainty_percent", outcome.uncertainty_percent);
    member("steady", outcome.steady);
    member("same_leaf", outcome.same_leaf);
    member("delay_us", outcome.delay_us);
    member("worst_interval", outcome.worst_interval);
    member("verified_bytes", outcome.verified_bytes);
    member("mtu_bytes", outcome.mtu_bytes);
    member("messages", IfSet{outcome.messages});
    member("duration_s", IfSet{outcome.duration_s});
    member("at_s", outcome.at_s);
    member("notes", IfSet{outcome.notes});
    member("flow_labels", IfSet{outcome.flows.labels});
    member("listener_port", IfSet{outcome.flows.listener_port});
    member("flows", IfSet{outcome.flow_results});
    member("counters", Members{[&](auto&& counters) {
             for (const Side side : {Side::client, Side::server})
               counters(name_of(side), facts_of(trial, side).counters);
           }});
  }};
}

}  // namespace rdma_probe::report
