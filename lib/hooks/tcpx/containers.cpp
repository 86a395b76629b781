#include "tcpx/containers.hpp"

#include <algorithm>
#include <thread>

#include "base/text.hpp"
#include "base/units.hpp"
#include "job/log.hpp"
#include "job/root_files.hpp"
#include "job/state.hpp"
#include "tcpx/socket_dirs.hpp"

namespace rdma_probe::tcpx {
namespace {

constexpr int last_line_count = 20;
constexpr int killed_status = 137;
// After a fatal line the daemon still goes on to its ready line, and only then restores the NICs on SIGTERM.
constexpr Duration wait_after_fatal_line = 2s;

Labels our_labels(const HookSettings& settings, const std::string& role, job::JobId job) {
  return {
      {role_label, role}, {job_label, std::to_string(job)}, {boot_label, job::current_boot_id(settings.job.sysroot)}};
}

// Beside the libraries, so that it outlives a reboot and goes when they go.
Path installed_stamp(const HookSettings& settings, const Profile& profile) {
  const Path folder = job::path_present(profile.library_dir) ? profile.library_dir : settings.job.state_dir;
  return folder / fmt::format(".rdma-probe-{}-installer", profile.name);
}

void run_installer(const Docker& docker, const ContainerSpec& spec) {
  const std::string id = docker.create(spec);
  docker.start(id);
  if (const int status = docker.wait(id); status != 0) {
    log_last_lines(docker, id, spec.name);
    throw Error("the NCCL plugin installer ended with status {}", status);
  }
  stop_and_remove(docker, {.id = id, .name = spec.name}, 0s);
}

bool holds_any(std::string_view line, const std::vector<std::string>& markers) {
  return std::any_of(markers.begin(), markers.end(),
                     [line](const std::string& marker) { return line.find(marker) != std::string_view::npos; });
}

// The daemon's own words, and CUDA's.
bool tells_of_no_gpu_memory(std::string_view line) {
  return holds_any(to_lower(line), {"failed to allocate gpumem", "out of memory", "out_of_memory"});
}

// Reads up to the ready line, or to a fatal one if none was known before.
void read_daemon_log(const Docker& docker, const std::string& id, const Profile& profile, Deadline until,
                     DaemonReadiness& readiness) {
  const LineHandler watch = [&](std::string_view line) {
    readiness.marker_seen = line.find(profile.ready_marker) != std::string_view::npos;
    readiness.out_of_gpu_memory = readiness.out_of_gpu_memory || tells_of_no_gpu_memory(line);
    const bool first_fatal = readiness.problem.empty() && holds_any(line, profile.fatal_markers);
    if (first_fatal) readiness.problem = fmt::format("logged a fatal error: {}", line);
    return !readiness.marker_seen && !first_fatal;
  };
  docker.follow_log(id, watch, until);
}

}  // namespace

ContainerSpec installer_spec(const HookSettings& settings, const Profile& profile, job::JobId job) {
  ContainerSpec spec{.name = fmt::format("rdma-probe-nccl-installer-{}", job),
                     .image = profile.installer_image,
                     .args = profile.installer_args,
                     .binds = profile.installer_mounts,
                     .labels = our_labels(settings, "installer", job)};
  spec.binds.push_back(fmt::format("{0}:{0}", profile.library_dir.parent_path().string()));
  return spec;
}

ContainerSpec daemon_spec(const HookSettings& settings, const Profile& profile, job::JobId job) {
  const Path socket_dir = socket_dir_of(settings.tcpx.socket_root, job);
  const auto filled = [&](std::vector<std::string> texts) {
    for (std::string& text : texts) text = fill_placeholders(text, profile, socket_dir);
    return texts;
  };
  ContainerSpec spec{.name = fmt::format("{}{}", daemon_name_prefix, job),
                     .image = profile.daemon_image,
                     .entrypoint = filled(profile.daemon_entrypoint),
                     .args = filled(profile.daemon_args),
                     .env = filled(profile.daemon_env),
                     .binds = filled(profile.daemon_mounts),
                     .labels = our_labels(settings, "daemon", job),
                     .drives_hardware = true,
                     .unlimited_memlock = profile.unlimited_memlock,
                     .stop_timeout = settings.tcpx.stop_timeout};
  if (!profile.module_device.empty()) spec.required_paths.push_back(profile.module_device);
  return spec;
}

std::string describe_container(const ContainerSpec& spec) {
  std::string line = "docker run --name " + spec.name + " --network host";
  const auto add = [&line](std::string_view flag, std::string_view value) {
    line += fmt::format(" {}{}", flag, shell_quote(value));
  };
  if (spec.drives_hardware) line += " --privileged --cap-add NET_ADMIN --gpus all";
  if (spec.unlimited_memlock) line += " --ulimit memlock=-1";
  for (const auto& [name, value] : spec.labels) add("--label ", name + "=" + value);
  for (const std::string& bind : spec.binds) add("--volume ", bind);
  for (const Path& path : spec.required_paths) add("--mount ", fmt::format("type=bind,src={0},dst={0}", path.string()));
  for (const std::string& variable : spec.env) add("--env ", variable);
  if (!spec.entrypoint.empty()) add("--entrypoint ", spec.entrypoint.front());
  add("", spec.image);
  for (std::size_t i = 1; i < spec.entrypoint.size(); ++i) add("", spec.entrypoint[i]);
  for (const std::string& argument : spec.args) add("", argument);
  return line;
}

void install_plugin(const Docker& docker, const HookSettings& settings, const Profile& profile, job::JobId job,
                    const std::string& image_id) {
  const std::string wanted(trim(image_id + " " + join(profile.installer_args, " ")));
  if (read_attribute(installed_stamp(settings, profile)) == wanted) return;
  job::log_info("installing the NCCL plugin into {} from {}", profile.library_dir.string(), profile.installer_image);
  job::remove_tree(installed_stamp(settings, profile));
  // TCPXO's installer leaves an older release's files behind. Only its own folder is emptied, never a mistyped one.
  if (profile.library_dir.native().ends_with("/tcpxo/lib64")) job::remove_tree(profile.library_dir);
  run_installer(docker, installer_spec(settings, profile, job));
  if (!job::path_present(profile.library_dir))
    job::log_warning("the installer did not create {}", profile.library_dir.string());
  job::publish_file(installed_stamp(settings, profile), wanted + "\n");
}

DaemonReadiness await_daemon(const Docker& docker, const std::string& id, const Profile& profile, Duration timeout) {
  const Deadline deadline = docker.deadline().within(timeout);
  const Docker asking = docker.with_deadline(Deadline(timeout + 1min));
  DaemonReadiness readiness;
  for (Duration pause = 10ms;; pause = std::min<Duration>(pause * 2, 100ms)) {
    read_daemon_log(docker, id, profile, deadline, readiness);
    if (!readiness.problem.empty()) {
      if (!readiness.marker_seen) read_daemon_log(docker, id, profile, Deadline(wait_after_fatal_line), readiness);
      return readiness;
    }
    if (const auto state = asking.state(id); !state || !state->running) {
      readiness.problem = state ? fmt::format("exited with status {}", state->exit_code) : "was removed";
    } else if (!readiness.marker_seen && deadline.expired()) {
      readiness.problem = fmt::format("did not log '{}' in time (ready_timeout_s is {})", profile.ready_marker,
                                      format_duration(timeout));
    }
    if (readiness.marker_seen || !readiness.problem.empty()) return readiness;
    std::this_thread::sleep_for(pause);  // the stream broke while the daemon runs
  }
}

void log_last_lines(const Docker& docker, const std::string& id, std::string_view name) {
  try {
    for (const std::string& line : docker.last_log_lines(id, last_line_count)) job::log_info("{}: {}", name, line);
  } catch (const Error& error) {
    job::log_warning("the last lines of {} are lost: {}", name, error.what());
  }
}

void stop_and_remove(const Docker& docker, const Container& container, Duration grace) {
  if (container.running) docker.stop(container.id, grace);
  try {
    const auto state = container.running ? docker.state(container.id) : std::nullopt;
    if (state && state->exit_code == killed_status && grace > 0s) {
      job::log_warning("{} was killed {} after SIGTERM, and may not have restored the NICs", container.name,
                       format_duration(grace));
    }
    docker.remove(container.id);
  } catch (const Error& error) {
    job::log_warning("{} is stopped, but not removed: {}", container.name, error.what());
  }
}

}  // namespace rdma_probe::tcpx
