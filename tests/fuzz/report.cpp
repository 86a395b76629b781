#include "coordinator/conclusion.hpp"
#include "report/document/document.hpp"
#include "report/formats.hpp"
#include "target.hpp"

void fuzz(std::string_view input) {
  using namespace rdma_probe;
  RunRecord run = report::read_report(report::ReportText(std::string(input), "report.json"), report::Keep::whole);
  report::render_html(run);
  report::render_prometheus(run);
  report::render_terminal(coordinator::judge_again(std::move(run)));
}
