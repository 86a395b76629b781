#include "base/text.hpp"
#include "support/catch.hpp"
#include "support/scratch.hpp"
#include "tcpx/containers.hpp"
#include "tcpx/images.hpp"

namespace rdma_probe::tcpx {
namespace {

std::string log_frame(char stream, const std::string& payload) {
  const std::string length{0, 0, static_cast<char>(payload.size() >> 8), static_cast<char>(payload.size())};
  return std::string{stream, 0, 0, 0} + length + payload;
}

HookSettings settings_from(const std::string& toml) {
  const Scratch scratch;
  return load_hook_settings(scratch.write("c.toml", toml));
}

TEST_CASE("log lines are put together again however the bytes arrive") {
  const std::string long_line(400, 'x');
  const std::string bytes = log_frame(2, "Rx Rule ") + log_frame(1, long_line + "\r\n") + log_frame(1, "") +
                            log_frame(2, "Manager\nno line end");
  for (std::size_t step = 1; step <= bytes.size(); ++step) {
    std::vector<std::string> lines;
    const LineHandler keep = [&](std::string_view line) { return !lines.emplace_back(line).empty(); };
    LogDecoder decoder;
    for (std::size_t at = 0; at < bytes.size(); at += step) decoder.feed(bytes.substr(at, step), keep);
    decoder.finish(keep);
    REQUIRE(lines == std::vector<std::string>{long_line, "Rx Rule Manager", "no line end"});
  }
}

TEST_CASE("an image's name always yields a tag") {
  const auto parts = [](const std::string& image) {
    const ImageName name = parse_image_name(image);
    return join({name.registry, name.repository, name.tag}, " ");
  };
  CHECK(parts("host:5000/a/b") == "host:5000 host:5000/a/b latest");
  CHECK(parts("r.example/a:v1@sha256:00") == "r.example r.example/a sha256:00");
  CHECK(parts("library/a.b:") == "https://index.docker.io/v1/ library/a.b latest");
}

TEST_CASE("base64 has the URL alphabet and padding") {
  CHECK(base64_url("foob") == "Zm9vYg==");
  CHECK(base64_url("\xFB\xFF") == "-_8=");
}

TEST_CASE("a profile's own section beats [tcpx]") {
  const HookSettings settings = settings_from(R"(
    [tcpx.profiles.tcpxo]
    daemon_image = "own:1"
    machine_types = ["A3-Next-8g"]
    [TCPX]
    Daemon-Image = "both:1"
    pull = "Never")");
  CHECK(settings.problems.empty());
  CHECK(settings.tcpx.pull == PullPolicy::never);
  CHECK(settings.tcpx.profiles[0].daemon_image == "both:1");
  CHECK(settings.tcpx.profiles[1].daemon_image == "own:1");
  CHECK(settings.tcpx.profiles[1].machine_types == std::vector<std::string>{"a3-next-8g"});
}

TEST_CASE("every mistake is listed, and only a grave one turns TCPX off") {
  HookSettings settings =
      settings_from("state_dir = 'run'\n[probe]\nx = 1\n[tcxp]\nmode = 'off'\n[tcpx.env]\n'A B' = 1");
  REQUIRE(settings.problems.size() == 3);
  CHECK_THAT(settings.problems[0], Mentions("c.toml:1: state_dir: 'run' is not an absolute path"));
  CHECK(settings.job.state_dir == "/run/rdma-probe");
  CHECK(settings.tcpx.enabled);
  CHECK_FALSE(settings_from("[tcpx]\ndocker_socket = 5\nmode = 'auto'").tcpx.enabled);
  CHECK_FALSE(settings_from("[tcpx]\nsocket_root = '/" + std::string(61, 'x') + "'").tcpx.enabled);
  CHECK_FALSE(settings_from("[tcpx]\nlibrary_dir = '/lib64'").tcpx.enabled);
}

TEST_CASE("the example configuration is valid, and shows the built-in profiles") {
  std::string uncommented;
  for (const std::string& line : split(read_text_file(source_dir() / "etc/slurm/rdma-probe.toml", 65536), "\n")) {
    const bool setting = line.starts_with("#  ") || (line.size() > 1 && line[0] == '#' && line[1] != ' ');
    uncommented += line.substr(setting ? 1 : 0) + "\n";
  }
  const HookSettings example = settings_from(uncommented);
  const HookSettings defaults;
  INFO(join(example.problems, "\n"));
  CHECK(example.problems.empty());
  for (std::size_t i = 0; i < defaults.tcpx.profiles.size(); ++i) {
    for (const auto spec : {daemon_spec, installer_spec}) {
      CHECK(describe_container(spec(example, example.tcpx.profiles[i], 1)) ==
            describe_container(spec(defaults, defaults.tcpx.profiles[i], 1)));
    }
    CHECK(example.tcpx.profiles[i].ready_marker == defaults.tcpx.profiles[i].ready_marker);
  }
}

}  // namespace
}  // namespace rdma_probe::tcpx
