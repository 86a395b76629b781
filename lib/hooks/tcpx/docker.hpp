#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tcpx/http.hpp"
#include "tcpx/streams.hpp"

namespace rdma_probe::tcpx {

using Labels = std::map<std::string, std::string>;

// Always on the host's network, and never removed automatically: that would destroy the log of a crash.
struct ContainerSpec {
  std::string name;
  std::string image;
  std::vector<std::string> entrypoint;
  std::vector<std::string> args;
  std::vector<std::string> env;
  std::vector<std::string> binds;    // source:target; Docker creates a missing source as a folder
  std::vector<Path> required_paths;  // mounted at the same place; Docker refuses a missing one
  Labels labels;
  bool drives_hardware = false;  // privileged, with NET_ADMIN and every GPU
  bool unlimited_memlock = false;
  Duration stop_timeout = 10s;
};

struct Container {
  std::string id;
  std::string name;
  std::string command;
  Labels labels;
  bool running = false;  // paused and restarting count
};

struct ContainerState {
  bool running = false;
  int exit_code = 0;
};

struct ImageName {
  std::string registry;
  std::string repository;  // with the registry, if the name had one
  std::string tag;         // or digest; never empty, for that would pull every tag
};
ImageName parse_image_name(const std::string& image);

// The Docker Engine API on a unix socket. Every call throws Error with the Engine's own message.
class Docker {
 public:
  // Agrees on an API version. No call goes on past `deadline`, and no ordinary one past `request_timeout`.
  Docker(Path socket, Duration request_timeout, Deadline deadline);

  Deadline deadline() const { return deadline_; }
  // Another client for the same Engine: cleaning up needs time after the work has used up its own.
  Docker with_deadline(Deadline deadline) const;

  std::optional<std::string> image_id(const std::string& image) const;
  // `registry_auth` is the value of X-Registry-Auth, or empty.
  void pull(const std::string& image, const std::string& registry_auth) const;

  std::vector<Container> containers() const;
  // Absent if there is no such container.
  std::optional<ContainerState> state(const std::string& id) const;
  // Gives the id.
  std::string create(const ContainerSpec& spec) const;
  void start(const std::string& id) const;
  // Gives the exit status.
  int wait(const std::string& id) const;
  // From the first line, until the handler declines, the container ends or `until` passes.
  void follow_log(const std::string& id, const LineHandler& handle, Deadline until) const;
  std::vector<std::string> last_log_lines(const std::string& id, int count) const;
  // SIGTERM, and SIGKILL after `grace`. These two succeed for a container that is already stopped, or gone.
  void stop(const std::string& id, Duration grace) const;
  void remove(const std::string& id) const;

 private:
  HttpRequest request(const std::string& method, const std::string& path) const;
  HttpResponse send(const HttpRequest& request, Deadline until, int attempts = 1) const;
  HttpResponse get(const std::string& path) const;

  Path socket_;
  Duration request_timeout_;
  Deadline deadline_;
  std::string version_prefix_;
};

}  // namespace rdma_probe::tcpx
