#include "tcpx/images.hpp"

#include <map>
#include "base/json.hpp"
#include "base/text.hpp"
#include "job/log.hpp"
#include "tcpx/system_tools.hpp"

namespace rdma_probe::tcpx {
namespace {

// No message from here may quote the helper's output, which holds the secret.
std::string ask_credential_helper(const Path& helper, const std::string& registry, Deadline deadline) {
  const JsonDocument answer = parse_json_if_valid(run_system_tool({helper, "get"}, registry, deadline));
  const Json& user = json_member(answer, "Username");
  const Json& secret = json_member(answer, "Secret");
  if (!user.IsString() || !secret.IsString()) throw Error("{} gave no Username and Secret", helper.string());
  std::map<std::string, std::string> auth{{"serveraddress", registry}};
  if (user != "<token>") auth["username"] = json_string(user);
  auth[user == "<token>" ? "identitytoken" : "password"] = json_string(secret);
  return base64_url(json_text(auth, json_on_one_line));
}

std::string registry_auth(const TcpxSettings& settings, const std::string& image, Deadline deadline) {
  if (settings.credential_helper.empty()) return "";
  try {
    return ask_credential_helper(settings.credential_helper, parse_image_name(image).registry,
                                 deadline.within(settings.docker_timeout));
  } catch (const Error& error) {
    job::log_warning("pulling without credentials: {}", error.what());
    return "";
  }
}

}  // namespace

std::string provide_image(const Docker& docker, const TcpxSettings& settings, const std::string& image) {
  const auto present = docker.image_id(image);
  if (present && settings.pull != PullPolicy::always) return *present;
  if (settings.pull == PullPolicy::never) {
    throw Error("the image {} is not on this node and pull is \"never\"; load it, or change the policy", image);
  }
  job::log_info("pulling {}", image);
  // With a copy at hand, a silent registry must leave time to start from it.
  const Docker pulling = present ? docker.with_deadline(Deadline(docker.deadline().remaining() / 3)) : docker;
  try {
    pulling.pull(image, registry_auth(settings, image, pulling.deadline()));
  } catch (const Error& error) {
    if (!present) throw;
    job::log_warning("{}; using the copy on this node", error.what());
  }
  const auto id = docker.image_id(image);
  if (!id) throw Error("the pull of {} ended without an error and without the image", image);
  return *id;
}

std::string base64_url(std::string_view bytes) {
  constexpr std::string_view digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
  std::string text;
  for (std::size_t at = 0; at < bytes.size(); at += 3) {
    const std::string_view group = bytes.substr(at, 3);
    unsigned bits = 0;
    for (std::size_t i = 0; i < 3; ++i) bits = bits << 8 | (i < group.size() ? group[i] & 0xFFU : 0U);
    for (std::size_t i = 0; i < 4; ++i) text += i <= group.size() ? digits[bits >> (18 - 6 * i) & 63] : '=';
  }
  return text;
}

}  // namespace rdma_probe::tcpx
