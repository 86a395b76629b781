#pragma once

#include <string>
#include <string_view>

namespace rdma_probe::node {

// Arm has no model string, only numbers such as "0x41" and "0xd4f". Empty unless both are given.
std::string arm_core_name(std::string_view implementer, std::string_view part);
// The model in the text of /proc/cpuinfo, for x86, Arm and POWER; unlike cores are joined by " + ". Empty if none.
std::string cpu_model_in_cpuinfo(std::string_view cpuinfo);

}  // namespace rdma_probe::node
