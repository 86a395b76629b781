add_library(node_commands STATIC affinity.cpp check.cpp commands.cpp counters.cpp devices.cpp documents.cpp machine.cpp)
target_include_directories(node_commands PUBLIC ../..)
target_link_libraries(node_commands PUBLIC cli PRIVATE node job report PkgConfig::verbs)
