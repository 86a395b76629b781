#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.hpp"
#include "nodeconf/slurm_version.hpp"

namespace rdma_probe::nodeconf {

struct SlurmSetting {
  std::string key;    // as written
  std::string value;  // without its quotes

  bool operator==(const SlurmSetting&) const = default;
};

// One line of slurm.conf or gres.conf, with its continuation lines. "Include FILE" is the one setting Include=FILE.
struct SlurmLine {
  std::vector<SlurmSetting> settings;  // never empty when read from text
  std::string place;                   // "FILE:LINE"

  // Keys match in any letter case, and the last occurrence wins.
  std::optional<std::string> find(std::string_view key) const;
  bool starts_with(std::string_view key) const;
  // Whether it is about one node, partition or the like, whose settings are not top-level.
  bool describes_one_thing() const;
  void add(std::string key, std::string value) { settings.push_back({std::move(key), std::move(value)}); }
  // Without a line end.
  std::string text() const;
};

struct SlurmConfig {
  std::vector<SlurmLine> lines;
  std::vector<std::string> refusals;  // why Slurm would not read a file that is read here

  // Every value of a top-level key, in order. The settings of a node, a partition and the like are not top-level.
  std::vector<std::string> values(std::string_view key) const;
  // The last of them.
  std::optional<std::string> value(std::string_view key) const;
};

// Touches no file, so Include lines stay as they are. Throws UsageError with `origin` and the line.
SlurmConfig parse_slurm_config(std::string_view text, std::string_view origin);
// With the included files in place of their Include lines; at most 64 MiB in all. Throws UsageError.
SlurmConfig read_slurm_config(const Path& path, SlurmVersion version = built_slurm_version());
// $SLURM_CONF, else the first that exists of /etc/slurm/slurm.conf and a configless node's copy, else the former.
Path slurm_config_path();

}  // namespace rdma_probe::nodeconf
