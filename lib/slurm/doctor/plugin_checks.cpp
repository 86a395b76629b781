#include <algorithm>

#include "base/error.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "doctor/checks.hpp"
#include "doctor/paths.hpp"
#include "doctor/plugstack.hpp"
#include "protocol/gate.hpp"

namespace rdma_probe::doctor {
namespace {

using std::filesystem::perms;

bool is_our_plugin(const StackedPlugin& plugin) { return plugin.path.filename() == "spank_rdma_probe.so"; }

CheckLine not_listed(const SlurmSite& slurm, const std::string& plugstack) {
  const Path fragment = installation_prefix() / "share/rdma-probe/10-rdma-probe.conf";
  return {CheckStatus::problem, fmt::format("spank_rdma_probe.so is not listed in {}", plugstack),
          slurm.configless()
              ? fmt::format("add the line in {} to the controller's plugstack.conf, before pyxis, and run "
                            "'scontrol reconfigure'",
                            fragment.string())
              : fmt::format("add this line to it, before pyxis: include {}", fragment.string())};
}

// The plugin itself says nothing of them: it would have to in every srun.
void check_arguments(const StackedPlugin& ours, CheckLines& seen) {
  for (const std::string& argument : ours.arguments) {
    const std::vector<std::string> parts = split(to_lower(argument), "=");
    if (parts.size() == 2 && parts[0] == "min_nodes" && parse_number<std::uint32_t>(parts[1])) continue;
    if (parts.size() == 2 && parts[0] == "on_fail" && enum_named<protocol::OnFail>(parts[1])) continue;
    seen.push_back({CheckStatus::problem, fmt::format("the argument '{}' is unknown, and has no effect", argument),
                    fmt::format("remove it at {}; the arguments are min_nodes=COUNT and on_fail=POLICY, and other site "
                                "defaults go under [probe] in rdma-probe.toml",
                                ours.place)});
  }
}

void check_listing(const std::vector<StackedPlugin>& stack, const StackedPlugin& ours, CheckLines& seen) {
  for (const StackedPlugin& other : stack) {
    if (&other < &ours && other.path.filename().string().find("pyxis") != std::string::npos) {
      seen.push_back({CheckStatus::problem,
                      fmt::format("pyxis ({}) comes first, so the probe would start inside containers", other.place),
                      fmt::format("move the line at {} before it; included files are read by name", ours.place)});
    } else if (&other > &ours && is_our_plugin(other)) {
      seen.push_back({CheckStatus::problem, fmt::format("it is listed twice, first at {}", ours.place),
                      fmt::format("remove the line at {}", other.place)});
    }
  }
  if (ours.required) {
    seen.push_back({CheckStatus::warning, "it is required, so the next Slurm upgrade would stop srun and slurmd",
                    fmt::format("write optional at {}", ours.place)});
  }
}

// Slurm looks for a relative name in PluginDir, whose default only Slurm knows.
void check_plugin_files(const StackedPlugin& ours, CheckLines& seen) {
  if (ours.path.is_relative()) return;
  std::error_code missing;
  const Path file = canonical(ours.path, missing);
  if (missing) {
    seen.push_back({CheckStatus::problem, fmt::format("{}: {}", ours.path.string(), missing.message()),
                    fmt::format("install the plugin on this node, or correct the path at {}", ours.place)});
    return;
  }
  if (!open_to_everyone(file, perms::others_read)) {
    seen.push_back({CheckStatus::problem, fmt::format("ordinary users cannot read {}", file.string()),
                    "chmod a+r it, and a+x the folders above it"});
  }
  const auto runs = [&](const char* way) { return open_to_everyone(file.parent_path() / way, perms::others_exec); };
  if (!runs("../../bin/rdma-probe") && !runs("../../../bin/rdma-probe") && !runs(INSTALLED_BINDIR "/rdma-probe")) {
    seen.push_back({CheckStatus::problem,
                    fmt::format("the prefix of {} has no bin/rdma-probe that every user can run", file.string()),
                    "list the plugin where it was installed; a link to it works, a copy does not"});
  }
}

// Only Slurm itself can say that the release, the symbols and the libraries all fit.
CheckLine check_loading(const Path& plugin) {
  ProcessOutput help;
  std::string release;
  try {
    help = ask_srun("--help");
    release = trim(ask_srun("--version").out);
  } catch (const Error& error) {
    return {CheckStatus::warning, fmt::format("cannot tell whether Slurm loads it: {}", error.what()),
            "put the cluster's srun on PATH"};
  }
  if (help.out.find("--rdma-probe") != std::string::npos)
    return {CheckStatus::ok, fmt::format("{} loads it{}", release, plugin.empty() ? "" : " from " + plugin.string())};
  const std::string said = join(split(help.err, "\n"), "; ");
  if (help.status != 0 && said.find("spank_rdma_probe.so") == std::string::npos)
    return {CheckStatus::problem, fmt::format("srun does not start: {}", said), "correct what srun names"};
  return {
      CheckStatus::problem,
      fmt::format("srun does not load {}{}{}", plugin.empty() ? "it" : plugin.string(), said.empty() ? "" : ": ", said),
      fmt::format(
          "{}build it against the headers of {} (cmake -DSLURM_INCLUDE_DIR=...), and install it again",
          plugin.empty() ? "list it in the controller's plugstack.conf and run 'scontrol reconfigure', or " : "",
          release.empty() ? "this Slurm" : release)};
}

}  // namespace

CheckLines check_plugin(const SlurmSite& slurm) {
  const Path plugstack = slurm.resolve(slurm.config.value("PlugStackConfig").value_or("plugstack.conf"));
  // srun fetches the controller's file, which only it can read.
  if (plugstack.is_relative()) return {check_loading("")};
  Plugstack stack;
  try {
    stack = read_plugstack(plugstack);
  } catch (const UsageError& error) {
    return {{CheckStatus::problem, error.what(), "make plugstack.conf and its includes plain text that all can read"}};
  }
  CheckLines seen;
  const auto ours = std::find_if(stack.plugins.begin(), stack.plugins.end(), is_our_plugin);
  if (ours == stack.plugins.end()) {
    seen.push_back(not_listed(slurm, plugstack.string()));
  } else {
    check_plugin_files(*ours, seen);
    if (seen.empty()) seen.push_back(check_loading(ours->path));
    check_listing(stack.plugins, *ours, seen);
    check_arguments(*ours, seen);
  }
  for (const IgnoredLine& line : stack.ignored) {
    // With ours missing, any such line may be the one that lists or includes it.
    seen.push_back({ours == stack.plugins.end() ? CheckStatus::problem : CheckStatus::warning,
                    fmt::format("Slurm cannot use the line '{}' at {}", line.text, line.place), line.fix});
  }
  check_repeated_value(slurm.config, "PlugStackConfig", seen);
  return seen;
}

}  // namespace rdma_probe::doctor
