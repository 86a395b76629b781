// Plays seeded scenarios on the simulator and holds the judge to its promises, or serves the lab's test of the same.

#include <fmt/format.h>

#include <span>
#include "base/json_writer.hpp"
#include "base/text.hpp"
#include "report/document/document.hpp"
#include "scenario_score.hpp"

namespace rdma_probe::plan {
namespace {

constexpr std::string_view usage =
    R"(usage: scenarios simulate FIRST_SEED COUNT   scores them, and fails if a promise is broken
       scenarios healthy FIRST_SEED COUNT    the same, without their faults and other traffic
       scenarios hard SEED...                fails if any of these is given a wrong answer
       scenarios report SEED                 prints the scenario, and then its simulated report
       scenarios draw SEED                   prints a scenario for the lab
       scenarios score SEED REPORT           scores the lab's report of it
)";

RunRecord play(const Scenario& scenario) {
  SimulatedFabric fabric = simulate(scenario);
  RunRecord report = fabric.assess();
  report.elapsed_s = fabric.elapsed_s;
  return report;
}

int simulate_all(std::uint32_t first_seed, std::uint32_t count, bool healthy) {
  ScenarioScore score;
  for (std::uint32_t seed = first_seed; seed < first_seed + count; ++seed) {
    Scenario scenario = draw_scenario(seed, Stage::simulator);
    if (healthy) scenario.faults = {}, scenario.busy_node = scenario.busy_leaf = std::nullopt;
    score_report(scenario, Stage::simulator, play(scenario), score);
  }
  for (const std::string& line : std::exchange(score.complaints, {})) fmt::print("{}\n", line);
  fmt::print("With {}: {}", noise_origin(), json_text(score, json_on_one_line));
  const auto at_most = [](std::uint32_t some, std::uint32_t of, std::uint32_t one_in) {
    return some <= (of + one_in - 1) / one_in;
  };
  return score.falsely_healthy + score.wrong_hop + score.wrong_exclude == 0 &&
                 at_most(score.good_part_named, count, 1000) &&
                 at_most(score.measurable - score.named_exactly, score.measurable, 50) &&
                 at_most(score.quiet_with_a_finding, score.quiet, 10'000) &&
                 at_most(score.quiet_untested, score.quiet, 100)
             ? 0
             : 1;
}

int play_hard_ones(std::span<const std::string_view> seeds) {
  ScenarioScore score;
  for (const std::string_view seed : seeds) {
    const Scenario scenario = draw_scenario(parse_number<std::uint32_t>(seed).value_or(0), Stage::simulator);
    score_report(scenario, Stage::simulator, play(scenario), score);
  }
  fmt::print("{}", json_text(score));
  return score.falsely_healthy + score.good_part_named + score.wrong_hop + score.wrong_exclude == 0 ? 0 : 1;
}

int run_command(const std::vector<std::string_view>& words) {
  const auto number = [&](std::size_t place) {
    return place < words.size() ? parse_number<std::uint32_t>(words[place]) : std::nullopt;
  };
  const std::string_view command = number(1) ? words[0] : "";
  const std::uint32_t seed = number(1).value_or(0);
  if ((command == "simulate" || command == "healthy") && number(2))
    return simulate_all(seed, number(2).value_or(0), command == "healthy");
  if (command == "hard") return play_hard_ones(std::span(words).subspan(1));
  if (command == "report") {
    const Scenario scenario = draw_scenario(seed, Stage::simulator);
    fmt::print("{}{}", json_text(scenario, json_on_one_line), report::render_json(play(scenario)));
  } else if (command == "draw") {
    fmt::print("{}", json_text(draw_scenario(seed, Stage::lab)));
  } else if (command == "score" && words.size() == 3) {
    ScenarioScore score;
    score_report(draw_scenario(seed, Stage::lab), Stage::lab, report::read_report(Path(words[2])), score);
    fmt::print("{}", json_text(score, json_on_one_line));
  } else {
    fmt::print(stderr, "{}", usage);
    return 2;
  }
  return 0;
}

}  // namespace
}  // namespace rdma_probe::plan

int main(int argc, char** argv) { return rdma_probe::plan::run_command({argv + 1, argv + argc}); }
