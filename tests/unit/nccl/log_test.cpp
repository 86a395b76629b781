#include "collective/log.hpp"

#include "base/text.hpp"
#include "model/nccl.hpp"
#include "support/catch.hpp"
#include "support/scratch.hpp"

namespace rdma_probe::collective {
namespace {

using Names = std::vector<std::string>;

// Of the lines that start so.
NcclLog read_log(std::string_view text, std::string_view process = "") {
  NcclLog log;
  for (const std::string& line : split(text, "\n")) {
    if (line.starts_with(process)) log.read(line);
  }
  return log;
}

std::string text_of(const Path& file) { return read_text_file(file, 1 << 20); }

}  // namespace

TEST_CASE("ports are read from each form of the list") {
  const auto said = [](const std::string& lines) { return read_log("h:1:1 [0] NCCL INFO " + lines); };
  const std::string sends = "\nh:1:1 [0] NCCL INFO Channel 00/0 : 1[1] -> 8[0] [send] via NET/IB/";
  CHECK(said("NET/IB : Using [RO]; OOB eth0:10.0.0.1<0>").nics.empty());
  const NcclLog merged =
      said("NET/IB : Using [0]={[0] a:1/RoCE, [1] b:2/RoCE} [1]c:1/IB/SHARP [RO]; OOB e:1" + sends + "0");
  CHECK(merged.nics == Names{"a:1", "b:2", "c:1"});
  CHECK(merged.sending_nics() == Names{"a", "b"});
  CHECK(merged.gpudirect_channels == 0);
  CHECK(said("NET/IB : Made virtual device [4] name=a+b speed=400000" + sends + "4(2)/GDRDMA").sending_nics() ==
        Names{"a", "b"});
  CHECK(said("NET/OFI Selected Provider is efa (found 32 nics)").provider == "efa");
  CHECK(said("NET/OFI Selected provider is tcp, fabric is tcp (found 1 nics)").provider == "tcp");
}

TEST_CASE("the bootstrap address is read in each family") {
  for (const auto& [text, interface, address] :
       {std::tuple("eth0:10.0.0.1<0>", "eth0", "10.0.0.1"), std::tuple("eth0.7:1:10.0.0.1<0>", "eth0.7:1", "10.0.0.1"),
        std::tuple("ib0.8001:fd00::1<0>", "ib0.8001", "fd00::1"), std::tuple("e:fe80::1%e<0>", "e", "fe80::1")}) {
    const NcclLog log = read_log(std::string("h:1:1 [0] NCCL INFO Bootstrap: Using ") + text);
    CHECK(log.interface == interface);
    CHECK(log.address == address);
  }
}

TEST_CASE("real logs say what the library chose") {
  const auto folder = sample_data("nccl");
  if (!folder) return;
  const NcclLog both = read_log(text_of(*folder / "public/info-infiniband-gdr.log"));
  CHECK(std::tuple(both.network, both.nics.size(), both.interface, both.address) ==
        std::tuple("IBext", 8U, "eth0", "172.17.3.106"));
  CHECK(std::pair(both.network_channels, both.gpudirect_channels) == std::pair(71UL, 71UL));
  CHECK((both.remarks.empty() && both.first_warning.empty()));

  const NcclLog sockets = read_log(text_of(*folder / "one-gpu/healthy-info.out"), "n3:");
  CHECK(std::tuple(sockets.network, sockets.address, sockets.gpudirect_channels) ==
        std::tuple("Socket", "10.78.1.3", 0U));
  CHECK((sockets.network_channels > 0 && sockets.nics.empty() && sockets.sending_nics().empty()));
  CHECK(sockets.remarks == Names{"NET/Plugin: Could not find: libnccl-net.so", "NET/IB : No device found."});

  const NcclLog no_plugin = read_log(text_of(*folder / "public/error-plugin-not-found.log"));
  CHECK_THAT(no_plugin.remarks.at(0), Mentions("libnccl-net-ofi.so"));
  CHECK(no_plugin.first_warning == "Error: network AWS Libfabric not found.");
  const NcclLog retries = read_log(text_of(*folder / "public/error-status-12-old-format.log"));
  CHECK(retries.nics == Names{"ibP111p0s0:1", "rdmaP1111p0s2:1"});
  CHECK_THAT(retries.first_warning, Mentions("peer 10.2.0.5<33092> with error 12"));
  CHECK_FALSE(read_log(text_of(*folder / "public/error-pair-failed.log")).network);
}

TEST_CASE("bus bandwidth is that of nccl-tests") {
  CHECK(bus_gbytes_per_s(Operation::all_reduce, 8, 134217728, 1916.4) == Approx(122.57).epsilon(1e-4));
  const auto folder = sample_data("nccl/public");
  if (!folder) return;
  std::size_t rows = 0;
  for (const auto& [file, ranks] :
       {std::pair("collectives-10-nodes.log", 80), std::pair("allreduce-gh200-slingshot.txt", 8),
        std::pair("allreduce-gh200-fallen-back.txt", 8)}) {
    std::optional<Operation> operation = Operation::all_reduce;
    for (const std::string& line : split(text_of(*folder / file), "\n")) {
      if (line.starts_with("# Collective test starting")) {
        operation.reset();
        if (line.ends_with("all_reduce_perf")) operation = Operation::all_reduce;
        if (line.ends_with("alltoall_perf")) operation = Operation::all_to_all;
      }
      const std::vector<std::string> cells = split(line, " ");
      if (!operation || cells.size() != 13 || !parse_number<double>(cells[0])) continue;
      CHECK(bus_gbytes_per_s(*operation, ranks, std::stod(cells[0]), std::stod(cells[5])) ==
            Approx(std::stod(cells[7])).epsilon(0.003).margin(0.006));
      ++rows;
    }
  }
  CHECK(rows > 60);
}

}  // namespace rdma_probe::collective
