#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/files.hpp"

namespace rdma_probe {
inline namespace base {

struct ConfigEntry {
  std::string section;             // "" at the top, "tcpx.env" for a nested table; lower case
  std::string key;                 // as written
  std::string value;               // a string as it is, a number or boolean as text, an array joined by commas
  std::vector<std::string> items;  // the elements of an array, or the one value
  std::string place;               // "FILE:LINE: section.key", to start a message with

  // The key in lower case with '_' for '-', so that any spelling matches.
  std::string name() const;
};

// $RDMA_PROBE_CONFIG, else rdma-probe.toml beside $SLURM_CONF, else /etc/slurm/rdma-probe.toml.
Path config_path();
// The file's settings in line order. A missing file has none, unless $RDMA_PROBE_CONFIG names it.
// Throws UsageError with the file and line when it is not TOML.
std::vector<ConfigEntry> read_config(const Path& path);

struct SalvagedConfig {
  std::vector<ConfigEntry> entries;
  std::optional<std::string> problem;
};
// For programs that must go on. Where read_config() would throw, it gives the values above the first section: without
// `state_dir`, a mistake made while jobs run would hide their state from their tasks and their epilog.
SalvagedConfig read_or_salvage_config(const Path& path);

}  // namespace base
}  // namespace rdma_probe
