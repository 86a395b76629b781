#pragma once

#include <string>
#include <string_view>

#include "node/selection.hpp"
#include "report/figure_unit.hpp"
#include "report/figures.hpp"

// How things are named for people. The text is raw: each rendering escapes it in its own way.
namespace rdma_probe::report {

// Four significant digits, and no exponent: 391.2, 5.610, 0.01984.
std::string figure_text(double figure);
// The same for a sentence: 391.2, 5.61, 400.
std::string short_figure_text(double figure);
// "1 node", "2 nodes".
std::string counted(std::size_t count, std::string_view noun);
inline std::string device_label(const Nic& device) { return node::device_label(device.name, device.port); }
// "gpu01 mlx5_0".
std::string nic_label(const RunRecord& report, NicRef nic);
// "gpu02 mlx5_0 -> gpu01 mlx5_0", from the client to the server.
std::string link_label(const RunRecord& report, NicRef client, NicRef server);
std::string link_label(const RunRecord& report, const Trial& trial);
// "all-reduce over GPU 3 of gpu[01-16]".
std::string collective_label(const Collective& collective);
// "write_bw", "TCP send_bw".
std::string test_label(Test test, Transport transport);
// "write_bw 64 KiB".
std::string series_label(const FigureSeries& series);
// What figure_of() gives, for programs: "Gb/s" or "median us".
std::string_view figure_unit(Test test);
// "write_bw 64 KiB, Gb/s: client b down, server a across".
std::string matrix_title(const RunRecord& report, const HostPair& pair, const FigureSeries& series);
// "unreachable", "failed", "unsupported", ...
std::string_view failure_label(FailureKind kind);
// "NIC gpu03 mlx5_3, slow (send)".
std::string finding_label(const Finding& finding);
// A finding's `reason`, as its first sentence, which says what is wrong, and the rest.
std::pair<std::string_view, std::string_view> problem_and_grounds(const Finding& finding);
// "faulty: NIC gpu03 mlx5_3, slow (send); and 2 more". A run that failed has no report.
std::string verdict_in_brief(const RunRecord* report);
// "pair, 2 nodes, 4 NICs, RDMA (RC), job 12.0".
std::string run_summary(const RunRecord& report);
// "2 findings, 1 warning, 0.41 s".
std::string verdict_details(const RunRecord& report);

inline constexpr const char* findings_page_hint =
    "For each code's causes and next steps, see `man rdma-probe-findings`.";

}  // namespace rdma_probe::report
