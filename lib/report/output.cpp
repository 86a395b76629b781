#include "report/output.hpp"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "report/document/document.hpp"
#include "report/formats.hpp"

namespace rdma_probe::report {
namespace {

using Renderer = std::string (*)(const RunRecord&);

Renderer renderer_for(const Path& path) {
  const std::string extension = to_lower(path.extension().string());
  if (extension == ".json") return render_json;
  if (extension == ".csv") return render_csv;
  if (extension == ".html") return render_html;
  if (extension == ".prom") return render_prometheus;
  throw UsageError("cannot tell the format of '{}'; end its name in .json, .csv, .html or .prom", path.string());
}

// Any other '%' stays as it is.
std::string expand_name(std::string_view name, const RunRecord& report) {
  std::string time = report.finished_at.value_or("none");
  std::erase_if(time, [](char c) { return c == '-' || c == ':'; });
  const std::map<std::string_view, std::string> values{
      {"%j", report.job_id.value_or("none")}, {"%s", report.step_id.value_or("none")}, {"%t", time}, {"%%", "%"}};
  std::string expanded;
  while (!name.empty()) {
    const auto found = values.find(name.substr(0, 2));
    std::string piece = found != values.end() ? found->second : std::string(1, name.front());
    // A saved report may have been edited.
    if (found != values.end()) std::erase_if(piece, [](char c) { return c == '/' || c == '.'; });
    expanded += piece;
    name.remove_prefix(found != values.end() ? 2 : 1);
  }
  return expanded;
}

// The part of its folder that is the same for every run.
Path fixed_folder(const Path& path) {
  Path folder;
  for (const Path& part : path.parent_path()) {
    if (expand_name(part.string(), {}) != part) break;
    folder /= part;
  }
  return folder;
}

// A folder that is named after the run is created.
Path prepare_output(const Path& pattern, const RunRecord& report) {
  const Path path = expand_name(pattern.string(), report);
  std::error_code left_to_the_write;
  if (fixed_folder(pattern) != pattern.parent_path())
    std::filesystem::create_directories(path.parent_path(), left_to_the_write);
  return writable_target(path);
}

std::string complaint(std::string_view message) { return "rdma-probe: " + printable(message) + "\n"; }

// `ready` has the formats that need no rendering.
WrittenOutputs write_each(const RunRecord& report, const std::vector<Path>& paths,
                          const std::map<Renderer, std::string_view>& ready, const WriteOptions& options = {}) {
  // A limit on file sizes should fail one write, not end the process that holds the results.
  std::signal(SIGXFSZ, SIG_IGN);
  WrittenOutputs written;
  bool json_saved = ready.contains(render_json);
  for (const Path& path : paths) {
    try {
      const Renderer render = renderer_for(path);
      if (ready.contains(render)) {
        write_file_atomically(prepare_output(path, report), ready.at(render), options);
      } else {
        write_file_atomically(prepare_output(path, report), render(report));
      }
      json_saved = json_saved || render == render_json;
    } catch (const Error& error) {
      written.complaints += complaint(error.what());
      written.complete = false;
    }
  }
  if (!written.complete && !json_saved) written.complaints += rescue_results(report);
  return written;
}

bool tell_complaints(const WrittenOutputs& written) {
  std::fputs(written.complaints.c_str(), stderr);
  return written.complete;
}

}  // namespace

std::string rescue_results(const RunRecord& report) {
  const std::string json = render_json(report);
  const std::string name = fmt::format("rdma-probe-{}.json", random_hex(4));
  std::string lines;
  for (const auto& folder :
       {environment_value("TMPDIR"), std::optional<std::string>("/tmp"), environment_value("HOME")}) {
    if (!folder) continue;
    const Path path = Path(*folder) / name;
    try {
      write_file_atomically(path, json, {.mode = 0600});
      return lines +
             complaint(fmt::format("the results are saved in {0}; 'rdma-probe report {0} --output FILE' converts them",
                                   shell_quote(path.string())));
    } catch (const Error& error) {
      lines += complaint(error.what());
    }
  }
  return lines + complaint("the results could not be saved anywhere, so they follow") + json;
}

Path writable_target(const Path& path) {
  std::error_code error;
  Path target = std::filesystem::weakly_canonical(std::filesystem::absolute(path, error), error);
  if (error) throw UsageError("cannot write {}: {}", path.string(), error.message());
  if (std::filesystem::exists(target, error)) {
    if (!std::filesystem::is_regular_file(target, error)) {
      throw UsageError("cannot write {}: it exists and is not a plain file; choose another name", path.string());
    }
    if (access(target.c_str(), W_OK) != 0) throw UsageError("cannot write {}: {}", path.string(), errno_text(errno));
  }
  // Only a real attempt shows read-only mounts, quotas and root squashing.
  std::string trial = (target.parent_path() / ".rdma-probe-XXXXXX").string();
  const Descriptor file(mkstemp(trial.data()));
  if (!file) {
    throw UsageError("cannot write {}: {}; choose a folder that exists and that you may write to", path.string(),
                     errno_text(errno));
  }
  unlink(trial.c_str());
  return target;
}

void check_output_formats(const std::vector<Path>& paths) { std::for_each(paths.begin(), paths.end(), renderer_for); }

void check_output_paths(const std::vector<Path>& paths) {
  check_output_formats(paths);
  for (const Path& path : paths) writable_target(fixed_folder(path) / path.filename());
}

WrittenOutputs try_outputs(const RunRecord& report, const std::vector<Path>& paths) {
  return write_each(report, paths, {});
}

bool write_outputs(const RunRecord& report, const std::vector<Path>& paths) {
  return tell_complaints(try_outputs(report, paths));
}

bool is_metrics_path(const Path& path) { return renderer_for(path) == render_prometheus; }

bool write_metrics(std::string_view text, const RunRecord& report, const std::vector<Path>& paths) {
  // They hold no results that would need rescuing.
  return tell_complaints(write_each(report, paths, {{render_json, ""}, {render_prometheus, text}}));
}

bool convert_report(const Path& file, const std::vector<Path>& paths) {
  const auto wanted = [&](Renderer render) {
    return std::any_of(paths.begin(), paths.end(), [&](const Path& path) { return renderer_for(path) == render; });
  };
  const bool wants_csv = wanted(render_csv);
  const bool needs_results = wanted(render_html) || wanted(render_prometheus);
  const ReportText source(file);
  // A CSV row has every counter, so it is written at once and its result is dropped.
  std::string csv;
  const TakeResult add_row = [&](const RunRecord& report, const Trial& trial) {
    if (wants_csv) add_csv_row(csv, report, trial);
  };
  RunRecord report = wants_csv || !needs_results ? read_report(source, Keep::results, add_row) : RunRecord{};
  if (wants_csv) complete_csv(csv, report);
  if (needs_results) report = {}, report = read_report(source, Keep::results);
  const std::string html = wanted(render_html) ? render_html(report) : "";
  const std::string metrics = wanted(render_prometheus) ? render_prometheus_dropping_results(report) : "";
  // The files' names need no more than this.
  report = {.finished_at = report.finished_at, .job_id = report.job_id, .step_id = report.step_id};
  return tell_complaints(
      write_each(report, paths,
                 {{render_json, source.text()}, {render_csv, csv}, {render_html, html}, {render_prometheus, metrics}},
                 {.after_piece = [&] { source.release_pages(); }}));
}

}  // namespace rdma_probe::report
