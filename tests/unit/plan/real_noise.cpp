#include "real_noise.hpp"

#include <algorithm>
#include <cmath>
#include <random>

#include "base/files.hpp"
#include "base/text.hpp"

namespace rdma_probe::plan {
namespace {

// About one result in eight falls under 88%, and one in a hundred under 68%.
std::vector<NoiseRow> made_up_rows() {
  std::mt19937 random(1);
  const auto uniform = [&] { return static_cast<float>((random() + 0.5) / 4294967296.0); };
  std::vector<NoiseRow> rows(1175);
  for (NoiseRow& row : rows) {
    const float depth = uniform() < 0.5 ? std::min(0.57F, -0.13F * std::log(uniform())) : 0;
    const float centre = 8 * uniform();
    const float half_length = 2 + 3 * uniform();
    for (std::size_t i = 0; i < row.size(); ++i) {
      const float away = std::min(1.0F, std::abs(static_cast<float>(i) - centre) / half_length);
      row[i] = 0.995F + 0.02F * uniform() - depth * (1 - away * away);
    }
  }
  return rows;
}

}  // namespace

std::optional<std::vector<NoiseRow>> measured_noise_rows() {
  const Path file = Path(SOURCE_DIR) / "../shared/data/measured/loopback-200g.csv";
  if (!std::filesystem::exists(file)) return std::nullopt;
  std::vector<NoiseRow> rows;
  for (const std::string& line : split(read_text_file(file, 1 << 20), "\n")) {
    const std::vector<std::string> cells = split(line, ",");
    if (!parse_number<int>(cells.at(0))) continue;
    NoiseRow& row = rows.emplace_back();
    for (std::size_t i = 0; i < row.size(); ++i) row[i] = parse_number<float>(cells.at(i + 2)).value();
  }
  for (std::size_t i = 0; i < NoiseRow().size(); ++i) {
    std::vector<float> column(rows.size());
    std::transform(rows.begin(), rows.end(), column.begin(), [&](const NoiseRow& row) { return row[i]; });
    std::sort(column.begin(), column.end());
    for (NoiseRow& row : rows) row[i] /= column[column.size() / 2];
  }
  return rows;
}

const std::vector<NoiseRow>& noise_rows() {
  static const std::vector<NoiseRow> rows = measured_noise_rows().value_or(made_up_rows());
  return rows;
}

const char* noise_origin() {
  static const bool measured = measured_noise_rows().has_value();
  return measured ? "real adapters' noise" : "made-up noise";
}

}  // namespace rdma_probe::plan
