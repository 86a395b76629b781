#include <regex>

#include "base/text.hpp"
#include "plan/simulated_fabric.hpp"
#include "report/formats.hpp"
#include "report/reasons/reasons.hpp"
#include "report/sections.hpp"
#include "report/wording.hpp"
#include "support/catch.hpp"

namespace rdma_probe::report {
namespace {

using plan::SimulatedFabric;

constexpr const char* agents_error = "no answer for 1 s (one; two); its queue is empty; check the cable";

// Two nodes with all that any cause may refer to. The first trial gave a figure, and the second failed.
RunRecord record_for_every_cause() {
  RunRecord run{.nodes = SimulatedFabric(2, 2).nodes};
  for (Inventory& node : run.nodes) {
    node.bootstrap = Bootstrap{"eth0", "192.0.2.1"};
    node.nccl = NcclUse{.library = "libnccl.so.2", .version = "2.28.9", .gpus = {{"0000:87:00.0", {"nic0"}, false}}};
    node.nics[0].nic.bond = Bond{"bond0", "802.3ad", {{"eth0"}}};
  }
  run.trials = {{{.server = {1, 0}, .client = {0, 0}, .size_bytes = 65536}, {.bandwidth_gbps = 190}},
                {{.server = {1, 0}, .client = {0, 0}}, {.failure = Failure{FailureKind::setup, {}, agents_error}}}};
  run.timeline = {.started_at_unix_ms = 1'769'860'800'000, .events = {{.kind = "stall", .counter = "symbol_error"}}};
  run.collectives = {{.gpu = 0, .nodes = {"n0", "n1"}, .bus_gbytes_per_s = 12}};
  return run;
}

std::vector<Conclusion> conclusions_of(Cause cause, Part part) {
  Conclusion made{.part = part, .cause = cause, .port = 0, .peer = 2, .failed_retests = 2, .link_count = 3};
  if (part != Part::nic && part != Part::link) made.members = {0, 1};
  if (traits_of(cause).of_events) {
    made.spells = {{5.5, 1.9}};
  } else if (cause >= Cause::bootstrap_unreachable) {
    made.nccl = NcclGrounds{.nodes = {0, 1}};
    if (cause == Cause::slow_collective) made.nccl->collective = 0;
  } else if (cause == Cause::differs) {
    made.difference = Difference{Setting::firmware, "1", "2", {0}, {1}, {"nic0"}};
  } else if (cause == Cause::shortfall) {
    std::vector all(5, made);
    all[0].shortfall = {1, Metric::reach};
    all[1].shortfall = {1, Metric::bandwidth};
    all[2].shortfall = {0, Metric::bandwidth, Yardstick::peers, 190, 390};
    all[3].shortfall = {0, Metric::loss, Yardstick::peers, 20, 900};
    all[4].shortfall = {0, Metric::least_latency, Yardstick::peers, 0.01, 0.1};
    return all;
  } else if (cause == Cause::not_run || (cause >= Cause::unconfirmed && cause <= Cause::broken_gpu_path)) {
    made.shortfall = {cause == Cause::not_run ? 1U : 0U, Metric::bandwidth, Yardstick::peers, 190, 390};
  }
  return {made};
}

void check_sentences(const std::string& text) {
  constexpr std::size_t most_words = 22;
  CAPTURE(text);
  CHECK(text.ends_with('.'));
  CHECK_FALSE(std::regex_search(text, std::regex(R"(\b(like|alike|counterparts?|siblings?)\b|;(?! two))")));
  std::size_t words = 0;
  for (const std::string& word : split(text, " ")) {
    CHECK(++words <= most_words);
    if (word.ends_with('.')) words = 0;
  }
}

TEST_CASE("every cause says what is wrong and what to do next, in short sentences with one word for each thing") {
  RunRecord run = record_for_every_cause();
  const fabric::Fabric fabric(run, {});
  run.nodes[0].absence = Absence{"no-agent", agents_error};
  run.nodes[0].nics[0].unusable = agents_error;
  for (const CauseTraits& traits : cause_traits) {
    const Cause cause = traits.cause;
    // The judge concludes these as a shortfall.
    if (cause >= Cause::slow && cause <= Cause::broken) continue;
    std::vector parts{Part::nic, Part::node};
    if (cause == Cause::shortfall || cause == Cause::intermittent || cause == Cause::flapping)
      parts.insert(parts.end(), {Part::link, Part::rail, Part::leaf, Part::uplinks, Part::leaf_pair, Part::core});
    if (cause == Cause::shortfall) parts.insert(parts.end(), {Part::fabric, Part::path, Part::spine});
    if (cause == Cause::busy || cause == Cause::congested || cause == Cause::unconfirmed) parts.push_back(Part::path);
    if (cause == Cause::small_mtu) parts = {Part::path};
    for (const Part part : parts) {
      for (const Conclusion& conclusion : conclusions_of(cause, part)) {
        const Finding finding = describe_conclusion(fabric, conclusion);
        INFO(finding_label(finding) + ": " + finding.reason + " | " + finding.next_step.value_or(""));
        check_sentences(finding.reason);
        check_sentences(finding.next_step.value_or(""));
        CHECK(std::islower(finding.reason.front()) == 0);
      }
    }
  }
}

TEST_CASE("an agent's advice becomes the next step, and what it quotes stays whole") {
  const Message message(agents_error);
  CHECK(message.facts == "no answer for 1 s (one; two). Its queue is empty.");
  CHECK(message.advice == "Check the cable.");
  CHECK_FALSE(Message("mlx5_0 is gone").advice);
}

TEST_CASE("a slow NIC reads as what is wrong, the evidence and the next step, and its counters are the report's") {
  SimulatedFabric fabric(6, 2);
  fabric.truth[3][1].send_share = 0.4;
  fabric.tamper = [](const Measurement& made, Outcome& outcome) {
    if (made.client == NicRef{3, 1}) outcome.client.counters["np_cnp_sent"] = 8;
  };
  const RunRecord run = fabric.assess();
  REQUIRE(run.findings.size() == 1);
  const std::uint64_t total = moved_counters(run).at(0).increases.at({3, 1});
  REQUIRE(total > 8);
  const std::string text = render_terminal(run);
  CAPTURE(text);
  CHECK(std::regex_search(
      text, std::regex(fmt::format(R"(FAULT: +NIC n3 nic1, slow \(send\): It sends too slowly\.\n)"
                                   R"( +write_bw reaches [\d.]+ Gb/s, against [\d.]+ Gb/s on similar links\.[^-]+)"
                                   R"(- n3 nic1: np_cnp_sent rose by {} in all .*\n +Next: Check )",
                                   total))));
  CHECK_THAT(render_html(run),
             Mentions(fmt::format("rose by {} in all", total)) && Mentions(fmt::format("+{} on n3 nic1", total)));
}

}  // namespace
}  // namespace rdma_probe::report
