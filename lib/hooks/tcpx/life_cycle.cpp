#include "tcpx/life_cycle.hpp"

#include <algorithm>

#include "job/log.hpp"
#include "job/root_files.hpp"
#include "job/slurm_jobs.hpp"
#include "job/state.hpp"
#include "tcpx/containers.hpp"
#include "tcpx/daemon_record.hpp"
#include "tcpx/images.hpp"
#include "tcpx/socket_dirs.hpp"
#include "tcpx/system_tools.hpp"

namespace rdma_probe::tcpx {
namespace {

constexpr Duration slurm_answer_wait = 10s;
// Before its ready line the daemon has no handler for SIGTERM, and as process 1 ignores it.
constexpr Duration grace_before_ready = 5s;

Duration clean_up_limit(const TcpxSettings& settings) { return settings.stop_timeout + 2 * settings.docker_timeout; }

std::string label_of(const Container& container, const char* label) {
  const auto found = container.labels.find(label);
  return found == container.labels.end() ? "" : found->second;
}

bool is_ours(const Container& container) { return container.labels.contains(role_label); }

bool is_foreign_daemon(const Container& container) {
  return container.running && !is_ours(container) &&
         (container.name.starts_with(daemon_name_prefix) ||
          container.command.find("/tcpgpudmarxd") != std::string::npos);
}

std::optional<Descriptor> lock_daemon(const job::JobSettings& settings, Deadline deadline) {
  job::make_trusted_folder(settings.state_dir);
  return job::lock_file(settings.state_dir / "tcpx.lock", deadline);
}

// The node's daemon as one job sees it. The caller holds the lock.
class DaemonKeeper {
 public:
  DaemonKeeper(const HookSettings& settings, const job::Job& job) : settings_(settings), job_(job) {
    const auto stored = load_daemon_record(settings.job);
    record_lost_ = !stored;
    record_ = stored.value_or(new_daemon_record(settings));
  }

  void acquire(const Profile& profile, Deadline deadline) {
    if (record_.users.empty()) record_.docker_socket = settings_.tcpx.docker_socket;
    const Docker docker = connect(deadline);
    const std::vector<Container> containers = docker.containers();
    if (served_by_old_script(containers)) return;
    if (record_lost_ && recover_record(containers) && !recovered_daemon_works(docker, profile)) {
      record_.container_id.clear();
    }
    const bool repeated = std::any_of(record_.users.begin(), record_.users.end(), [this](const DaemonUser& user) {
      return user.job == job_.id && user.restart_count == job_.restart_count;
    });
    const bool in_service = std::any_of(containers.begin(), containers.end(), [this](const Container& container) {
      return container.running && container.id == record_.container_id;
    });
    drop_this_job_and_those_gone();
    if (profile.has_socket_dir) refuse_another_user();
    if (in_service && (repeated || !record_.users.empty())) {
      join(profile);
      job::log_info("shares {}{}, which is running", daemon_name_prefix, record_.owner);
    } else {
      save_as_out_of_service(job_.id);
      stop_ours(docker, containers, settings_.tcpx.stop_timeout);
      forget_daemon();
      bring_up(docker, profile);
    }
  }

  // Gives whether the daemon is now for this job to stop.
  bool leave() {
    if (record_lost_ && !recover_record(connect(Deadline(settings_.tcpx.docker_timeout)).containers())) {
      job::remove_tree(daemon_record_path(settings_.job));
      return false;
    }
    const bool was_involved = record_.involves(job_.id);
    drop_this_job_and_those_gone();
    if (record_.users.empty()) return true;
    // Other jobs are left, but a start that was cut short serves none of them.
    if (record_.changing_job == job_.id) return true;
    unlink_unused_socket_dirs(record_);
    save();
    if (was_involved) job::log_info("leaves the daemon to the node's other jobs");
    return false;
  }

  void shut_down(bool on_behalf_of_this_job) {
    try {
      save_as_out_of_service(on_behalf_of_this_job ? job_.id : record_.changing_job);
    } catch (const Error& error) {
      job::log_warning("{}", error.what());  // a full /run is no reason to leave the daemon running
    }
    const Docker docker = connect(Deadline(clean_up_limit(settings_.tcpx)));
    stop_ours(docker, docker.containers(), settings_.tcpx.stop_timeout);
  }

  // Once no container of ours runs.
  void forget_daemon() {
    remove_socket_dirs(record_);
    record_.container_id.clear();
    record_.owner = record_.changing_job = 0;
    if (record_.users.empty()) return job::remove_tree(daemon_record_path(settings_.job));
    save();
  }

 private:
  Docker connect(Deadline deadline) const { return {record_.docker_socket, settings_.tcpx.docker_timeout, deadline}; }
  void save() const { save_daemon_record(settings_.job, record_); }

  void save_as_out_of_service(job::JobId changing_job) const {
    DaemonRecord changing = record_;
    changing.container_id.clear();
    changing.changing_job = changing_job;
    save_daemon_record(settings_.job, changing);
  }

  // Two daemons would take each other's NIC queues, and what we did not start is not ours to stop.
  bool served_by_old_script(const std::vector<Container>& containers) const {
    const auto foreign = std::find_if(containers.begin(), containers.end(), is_foreign_daemon);
    if (foreign == containers.end()) return false;
    if (foreign->name != fmt::format("{}{}", daemon_name_prefix, job_.id)) {
      throw Error(
          "the container {0} is a daemon that something else started, and a node can have only one; take "
          "the old prolog script out, and once its job has ended run 'docker stop {0}'",
          foreign->name);
    }
    job::log_warning("{} was started for this job by something else, and is left to it; take the old prolog script out",
                     foreign->name);
    return true;
  }

  // A lost record is no evidence that the daemon's jobs are gone. Its labels and the links to it name them.
  bool recover_record(const std::vector<Container>& containers) {
    for (const Container& container : containers) {
      const auto owner = job::parse_job_id(label_of(container, job_label));
      if (!owner || label_of(container, role_label) != "daemon") continue;
      record_.owner = *owner;
      if (!container.running || job::is_other_boot(label_of(container, boot_label), record_.boot_id)) continue;
      job::log_warning("the record of {} was lost, and is made again from its labels", container.name);
      record_.container_id = container.id;
      for (const job::JobId job : jobs_with_socket_dir(record_)) {
        record_.users.push_back({.job = job, .uid = socket_dir_user(record_)});
      }
      break;
    }
    return record_.owner != 0;
  }

  bool recovered_daemon_works(const Docker& docker, const Profile& profile) const {
    return !record_.container_id.empty() &&
           await_daemon(docker, record_.container_id, profile, settings_.tcpx.ready_timeout).problem.empty();
  }

  void drop_this_job_and_those_gone() {
    std::erase_if(record_.users, [this](const DaemonUser& user) { return user.job == job_.id; });
    std::set<job::JobId> others;
    for (const DaemonUser& user : record_.users) {
      if (user.node_name.empty() || user.node_name == job_.node_name) others.insert(user.job);
    }
    const auto gone = job::jobs_gone_from_node(settings_.job, job_.node_name, others, Deadline(slurm_answer_wait));
    for (const job::JobId job : gone) {
      job::log_warning("job {} used the daemon and had no epilog; Slurm no longer has it on this node", job);
    }
    std::erase_if(record_.users, [&](const DaemonUser& user) { return gone.contains(user.job); });
  }

  // Whoever reaches the daemon can read what all its jobs receive.
  void refuse_another_user() const {
    for (const DaemonUser& user : record_.users) {
      if (!user.uid || !job_.uid || user.uid == job_.uid) continue;
      save();
      throw DaemonWithheld("the node's one daemon serves job {} of another user; ask for whole nodes (--exclusive)",
                           user.job);
    }
  }

  // Absent unless all the daemon's jobs are known to be one user's.
  std::optional<uid_t> only_user() const {
    const auto is_same = [this](const DaemonUser& user) { return user.uid == job_.uid; };
    if (job_.uid && std::all_of(record_.users.begin(), record_.users.end(), is_same)) return job_.uid;
    job::log_warning("the daemon's sockets are open to all users, since SLURM_JOB_UID was not set for one of its jobs");
    return std::nullopt;
  }

  void join(const Profile& profile) {
    record_.changing_job = 0;
    record_.users.push_back({job_.id, job_.restart_count, job_.node_name, job_.uid, job_.leader});
    save();
    if (!profile.has_socket_dir) return;
    link_socket_dirs(record_);
    unlink_unused_socket_dirs(record_);
  }

  void stop_ours(const Docker& docker, const std::vector<Container>& containers, Duration grace) const {
    for (const Container& container : containers) {
      if (!is_ours(container)) continue;
      if (!container.running && container.id == record_.container_id) {
        job::log_warning("{} ended while it was in use", container.name);
        log_last_lines(docker, container.id, container.name);
      }
      stop_and_remove(docker, container, label_of(container, role_label) == "daemon" ? grace : 0s);
      job::log_info("{} {}", container.running ? "stopped" : "removed", container.name);
    }
  }

  void load_kernel_module(const Profile& profile, Deadline deadline) const {
    if (profile.kernel_module.empty()) return;
    if (job::path_present(settings_.job.sysroot / profile.module_device.relative_path())) return;
    try {
      run_system_tool({settings_.tcpx.modprobe, profile.kernel_module}, "", deadline);
    } catch (const Error& error) {
      job::log_warning("the daemon needs {}: {}", profile.module_device.string(), error.what());
    }
  }

  void prepare_node(const Docker& docker, const Profile& profile) const {
    const std::string installer_id = provide_image(docker, settings_.tcpx, profile.installer_image);
    provide_image(docker, settings_.tcpx, profile.daemon_image);
    // Jobs that outlived their daemon still have the libraries mapped.
    if (record_.users.empty()) install_plugin(docker, settings_, profile, job_.id, installer_id);
    load_kernel_module(profile, docker.deadline().within(settings_.tcpx.docker_timeout));
    if (profile.has_socket_dir) make_socket_dir(record_);
  }

  void bring_up(const Docker& docker, const Profile& profile) {
    const auto began = Clock::now();
    const ContainerSpec spec = daemon_spec(settings_, profile, job_.id);
    record_.socket_root = settings_.tcpx.socket_root;
    record_.owner = record_.changing_job = job_.id;
    save();
    DaemonReadiness readiness;
    std::string id;
    try {
      prepare_node(docker, profile);
      id = docker.create(spec);
      docker.start(id);
      readiness = await_daemon(docker, id, profile, settings_.tcpx.ready_timeout);
      if (!readiness.problem.empty()) {
        if (readiness.out_of_gpu_memory) throw OutOfGpuMemory("{} {}", spec.name, readiness.problem);
        throw Error("{} {}", spec.name, readiness.problem);
      }
      if (profile.has_socket_dir) give_socket_dir(record_, only_user());
      record_.container_id = id;
      join(profile);
    } catch (const std::exception&) {
      undo_start(docker.with_deadline(Deadline(clean_up_limit(settings_.tcpx))), id, spec.name, readiness.marker_seen);
      throw;
    }
    job::log_info("{} is ready after {:.1f} s", spec.name, to_seconds(Clock::now() - began));
  }

  void undo_start(const Docker& docker, const std::string& id, const std::string& name, bool was_ready) {
    const Duration grace = settings_.tcpx.stop_timeout;
    std::erase_if(record_.users, [this](const DaemonUser& user) { return user.job == job_.id; });
    try {
      if (!id.empty()) log_last_lines(docker, id, name);
      stop_ours(docker, docker.containers(), was_ready ? grace : std::min(grace, grace_before_ready));
      forget_daemon();
    } catch (const Error& error) {
      job::log_warning("cleaning up is left to the epilog: {}", error.what());
    }
  }

  const HookSettings& settings_;
  const job::Job& job_;
  DaemonRecord record_;
  bool record_lost_ = false;
};

}  // namespace

void acquire_daemon(const HookSettings& settings, const Profile& profile, const job::Job& job) {
  const Deadline deadline(settings.tcpx.start_timeout);
  const auto lock = lock_daemon(settings.job, deadline);
  if (!lock) throw Error("another prolog or epilog held the daemon for all of start_timeout_s");
  DaemonKeeper(settings, job).acquire(profile, deadline);
}

bool may_have_daemon(const HookSettings& settings, job::JobId job) {
  if (load_daemon_record(settings.job)) return true;
  return settings.tcpx.enabled && (job::path_present(daemon_record_path(settings.job)) ||
                                   job::path_present(socket_dir_of(settings.tcpx.socket_root, job)));
}

bool release_daemon(const HookSettings& settings, const job::Job& job) {
  if (!may_have_daemon(settings, job.id)) return true;
  const auto record = load_daemon_record(settings.job);
  // A job that never used the daemon only tidies up: it neither waits its turn nor fails.
  const bool involved = !record || record->involves(job.id);
  bool must_stop = involved && record;
  try {
    const auto lock = lock_daemon(settings.job, Deadline(involved ? settings.tcpx.start_timeout : 0s));
    if (!lock && involved) throw Error("another prolog or epilog held the daemon for all of start_timeout_s");
    // A concurrent epilog of the same job may have finished meanwhile.
    if (!lock || (record && !job::path_present(daemon_record_path(settings.job)))) return true;
    DaemonKeeper keeper(settings, job);
    must_stop = false;
    if (!keeper.leave()) return true;
    must_stop = involved;
    keeper.shut_down(involved);
    must_stop = false;
    keeper.forget_daemon();
  } catch (const std::exception& error) {
    job::write_log(
        must_stop ? job::Severity::error : job::Severity::warning,
        fmt::format("{}: {}", must_stop ? "cannot stop the TCPX daemon" : "cannot tidy up TCPX", error.what()));
  }
  return !must_stop;
}

Duration life_cycle_limit(const TcpxSettings& settings) {
  return settings.start_timeout + slurm_answer_wait + settings.docker_timeout + clean_up_limit(settings);
}

}  // namespace rdma_probe::tcpx
