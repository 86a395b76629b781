#include "tcpx/docker.hpp"

#include <algorithm>

#include "base/json.hpp"
#include "base/text.hpp"

namespace rdma_probe::tcpx {
namespace {

// Minor numbers of API 1.x. GPU requests came with 1.40, and Engines 29.0 to 29.2 refuse anything below 1.44.
constexpr int oldest_api = 40;
constexpr int newest_api = 52;
constexpr int attempts_if_repeatable = 4;

std::string refusal_text(const HttpResponse& response) {
  const std::string message = json_string(json_member(parse_json_if_valid(response.body), "message"));
  return fmt::format("{} (HTTP {})", message.empty() ? trim(response.body).substr(0, 300) : message, response.status);
}

const HttpResponse& require_ok(const HttpResponse& response, std::string_view action) {
  if (!response.ok()) throw Error("Docker could not {}: {}", action, refusal_text(response));
  return response;
}

JsonDocument json_answer(const HttpResponse& response, std::string_view action) {
  return parse_json(require_ok(response, action).body, "Docker's answer");
}

std::string id_in(const Json& answer) {
  std::string id = json_string(json_member(answer, "Id"));
  if (id.empty()) throw Error("Docker's answer holds no Id");
  return id;
}

std::optional<int> api_minor(const HttpResponse& ping, const std::string& header) {
  const auto found = ping.headers.find(header);
  if (found == ping.headers.end() || !found->second.starts_with("1.")) return std::nullopt;
  return parse_number<int>(found->second.substr(2));
}

long whole_seconds(Duration duration) { return std::chrono::ceil<std::chrono::seconds>(duration).count(); }

std::string create_body(const ContainerSpec& spec) {
  const auto literal = [](const char* json) { return [json](JsonWriter& writer) { writer.literal(json); }; };
  std::vector<Labels> mounts;
  mounts.reserve(spec.required_paths.size());
  for (const Path& path : spec.required_paths) mounts.push_back({{"Type", "bind"}, {"Source", path}, {"Target", path}});
  const Members host{[&](auto&& add) {
    add("NetworkMode", "host");
    add("Binds", spec.binds);
    // The site's default driver may be one that cannot be read back.
    add("LogConfig", literal(R"({"Type": "json-file", "Config": {"max-size": "20m", "max-file": "2"}})"));
    add("Mounts", IfSet{mounts});
    if (spec.unlimited_memlock) add("Ulimits", literal(R"([{"Name": "memlock", "Soft": -1, "Hard": -1}])"));
    if (!spec.drives_hardware) return;
    add("Privileged", true);
    add("CapAdd", std::array{"NET_ADMIN"});
    add("DeviceRequests", literal(R"([{"Driver": "", "Count": -1, "Capabilities": [["gpu"]]}])"));
  }};
  const Members body{[&](auto&& add) {
    add("Image", spec.image);
    add("Entrypoint", IfSet{spec.entrypoint});
    add("Cmd", spec.args);
    add("Env", spec.env);
    add("Labels", spec.labels);
    add("StopTimeout", whole_seconds(spec.stop_timeout));
    add("HostConfig", host);
  }};
  return json_text(body, json_on_one_line);
}

Container listed_container(const Json& entry) {
  const std::string state = json_string(json_member(entry, "State"));
  Container container{.id = id_in(entry),
                      .command = json_string(json_member(entry, "Command")),
                      .running = state == "running" || state == "paused" || state == "restarting"};
  const Json& names = json_member(entry, "Names");
  for (rapidjson::SizeType i = 0; names.IsArray() && i < names.Size(); ++i) {
    // A name with a second slash is another container's link to this one.
    if (const std::string text = json_string(names[i]); text.rfind('/') == 0) container.name = text.substr(1);
  }
  if (const Json& labels = json_member(entry, "Labels"); labels.IsObject()) {
    for (const auto& label : labels.GetObject()) container.labels[json_string(label.name)] = json_string(label.value);
  }
  return container;
}

}  // namespace

ImageName parse_image_name(const std::string& image) {
  const auto at = image.find('@');
  ImageName name{.registry = "https://index.docker.io/v1/", .repository = image.substr(0, at), .tag = "latest"};
  const auto colon = name.repository.find_last_of(":/");
  if (colon != std::string::npos && name.repository[colon] == ':') {
    if (colon + 1 < name.repository.size()) name.tag = name.repository.substr(colon + 1);
    name.repository.resize(colon);
  }
  if (at != std::string::npos && at + 1 < image.size()) name.tag = image.substr(at + 1);
  const std::string first = name.repository.substr(0, name.repository.find('/'));
  const bool is_host = first == "localhost" || first.find_first_of(".:") != std::string::npos;
  if (is_host && first != name.repository) name.registry = first;
  return name;
}

Docker::Docker(Path socket, Duration request_timeout, Deadline deadline)
    : socket_(std::move(socket)), request_timeout_(request_timeout), deadline_(deadline) {
  const HttpResponse ping = get("/_ping");
  const auto offered = api_minor(require_ok(ping, "answer a ping"), "api-version");
  if (!offered) throw Error("{} does not answer like a Docker Engine: it names no API version", socket_.string());
  if (*offered < oldest_api) {
    throw Error("Docker offers API 1.{}, and GPUs need 1.{}; install Docker 19.03 or later", *offered, oldest_api);
  }
  version_prefix_ = fmt::format("/v1.{}", std::min(*offered, newest_api));
  // A later Engine may have dropped ours. Its own version is then the only one known to be served.
  if (*offered > newest_api && get("/_ping").status == 400) version_prefix_ = fmt::format("/v1.{}", *offered);
}

Docker Docker::with_deadline(Deadline deadline) const {
  Docker other = *this;
  other.deadline_ = deadline;
  return other;
}

HttpRequest Docker::request(const std::string& method, const std::string& path) const {
  return {.method = method,
          .url = "http://docker" + version_prefix_ + path,
          .unix_socket = socket_,
          .headers = {"Content-Type: application/json"}};
}

HttpResponse Docker::send(const HttpRequest& request, Deadline until, int attempts) const {
  try {
    return http_request_with_retries(request, attempts, until.remaining(), deadline_.within(until.remaining()));
  } catch (const HttpFailure& failure) {
    throw HttpFailure("no answer from Docker at {}: {}; check that dockerd runs", socket_.string(), failure.what());
  }
}

HttpResponse Docker::get(const std::string& path) const {
  return send(request("GET", path), Deadline(request_timeout_), attempts_if_repeatable);
}

std::optional<std::string> Docker::image_id(const std::string& image) const {
  const HttpResponse response = get("/images/" + image + "/json");
  if (response.status == 404) return std::nullopt;
  return id_in(json_answer(response, "inspect " + image));
}

void Docker::pull(const std::string& image, const std::string& registry_auth) const {
  const ImageName name = parse_image_name(image);
  HttpRequest pulling =
      request("POST", "/images/create?fromImage=" + url_encode(name.repository) + "&tag=" + url_encode(name.tag));
  if (!registry_auth.empty()) pulling.headers.push_back("X-Registry-Auth: " + registry_auth);
  // Once there is output, the status stays 200 and a failure is one more line of it.
  const LineHandler check = [&image](std::string_view line) {
    const JsonDocument event = parse_json_if_valid(line);
    std::string problem = json_string(json_member(json_member(event, "errorDetail"), "message"));
    if (problem.empty()) problem = json_string(json_member(event, "error"));
    if (!problem.empty()) throw Error("Docker could not pull {}: {}", image, problem);
    return true;
  };
  LineSplitter lines;
  pulling.stream = [&](std::string_view bytes) { return lines.feed(bytes, check); };
  require_ok(send(pulling, deadline_, attempts_if_repeatable), "pull " + image);
  lines.finish(check);
}

std::vector<Container> Docker::containers() const {
  const JsonDocument answer = json_answer(get("/containers/json?all=1"), "list its containers");
  if (!answer.IsArray()) throw Error("Docker's list of containers is not a list");
  std::vector<Container> found;
  for (const Json& entry : answer.GetArray()) found.push_back(listed_container(entry));
  return found;
}

std::optional<ContainerState> Docker::state(const std::string& id) const {
  const HttpResponse response = get("/containers/" + id + "/json");
  if (response.status == 404) return std::nullopt;
  const JsonDocument answer = json_answer(response, "inspect a container");
  const Json& running = json_member(json_member(answer, "State"), "Running");
  const Json& exit_code = json_member(json_member(answer, "State"), "ExitCode");
  if (!running.IsBool()) throw Error("Docker's answer does not say whether the container runs");
  return ContainerState{running.GetBool(), exit_code.IsInt() ? exit_code.GetInt() : 0};
}

std::string Docker::create(const ContainerSpec& spec) const {
  HttpRequest creation = request("POST", "/containers/create?name=" + url_encode(spec.name));
  creation.body = create_body(spec);
  return id_in(json_answer(send(creation, Deadline(request_timeout_)), "create " + spec.name));
}

void Docker::start(const std::string& id) const {
  const HttpResponse response = send(request("POST", "/containers/" + id + "/start"), Deadline(request_timeout_));
  if (response.status == 304) return;
  if (response.body.find("could not select device driver") != std::string::npos) {
    throw Error("Docker cannot give GPUs to a container: {}; install the NVIDIA Container Toolkit",
                refusal_text(response));
  }
  require_ok(response, "start a container");
}

int Docker::wait(const std::string& id) const {
  const JsonDocument answer =
      json_answer(send(request("POST", "/containers/" + id + "/wait"), deadline_), "await a container");
  const Json& status = json_member(answer, "StatusCode");
  if (!status.IsInt()) throw Error("Docker's answer holds no exit status");
  return status.GetInt();
}

void Docker::follow_log(const std::string& id, const LineHandler& handle, Deadline until) const {
  LogDecoder decoder;
  bool wants_more = true;
  HttpRequest following = request("GET", "/containers/" + id + "/logs?follow=1&stdout=1&stderr=1");
  following.stream = [&](std::string_view bytes) { return wants_more = decoder.feed(bytes, handle); };
  try {
    const HttpResponse response = send(following, until);
    if (response.status < 500 || response.status == 501) require_ok(response, "show a container's log");
  } catch (const HttpFailure&) {
    // Like the end of the stream: the caller looks at the container and the clock.
  }
  if (wants_more) decoder.finish(handle);
}

std::vector<std::string> Docker::last_log_lines(const std::string& id, int count) const {
  const HttpResponse response = get(fmt::format("/containers/{}/logs?stdout=1&stderr=1&tail={}", id, count));
  std::vector<std::string> lines;
  const LineHandler keep = [&lines](std::string_view line) {
    lines.emplace_back(line);
    return true;
  };
  LogDecoder decoder;
  decoder.feed(require_ok(response, "show a container's log").body, keep);
  decoder.finish(keep);
  return lines;
}

void Docker::stop(const std::string& id, Duration grace) const {
  const HttpResponse response = send(request("POST", fmt::format("/containers/{}/stop?t={}", id, whole_seconds(grace))),
                                     Deadline(grace + request_timeout_), attempts_if_repeatable);
  if (response.status != 304 && response.status != 404) require_ok(response, "stop a container");
}

void Docker::remove(const std::string& id) const {
  const HttpResponse response =
      send(request("DELETE", "/containers/" + id + "?force=1&v=1"), Deadline(request_timeout_), attempts_if_repeatable);
  // 409: a removal is under way, asked for by a prolog that was killed.
  if (response.status == 409) {
    send(request("POST", "/containers/" + id + "/wait?condition=removed"), Deadline(request_timeout_));
    if (!state(id)) return;
  }
  if (response.status != 404) require_ok(response, "remove a container");
}

}  // namespace rdma_probe::tcpx
