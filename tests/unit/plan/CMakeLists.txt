add_library(simulated_fabric STATIC real_noise.cpp scoring.cpp simulated_fabric.cpp simulated_paths.cpp
            simulated_soak.cpp simulated_stream.cpp)
target_link_libraries(simulated_fabric PUBLIC plan report timeline PRIVATE coordinator)
target_compile_definitions(simulated_fabric PRIVATE SOURCE_DIR="${PROJECT_SOURCE_DIR}")

add_unit_test(plan
  SOURCES fabric_map_test.cpp matching_test.cpp modes_test.cpp mooncake_sample.cpp paths_test.cpp property_test.cpp
          rivals_test.cpp selection_test.cpp several_faults_test.cpp soak_test.cpp
          verdict_test.cpp whole_rails_test.cpp
  USES coordinator simulated_fabric)

set_tests_properties(unit.plan PROPERTIES TIMEOUT 900)

add_executable(plan_scale scale.cpp)
target_link_libraries(plan_scale PRIVATE simulated_fabric)
add_dependencies(unit_tests plan_scale)
add_executable(scenarios scenario.cpp scenario_score.cpp scenarios.cpp)
target_link_libraries(scenarios PRIVATE simulated_fabric)
add_executable(soak_scale soak_scale.cpp)
target_link_libraries(soak_scale PRIVATE simulated_fabric)
add_executable(judge_rates rates.cpp)
target_link_libraries(judge_rates PRIVATE simulated_fabric)
# Too slow and too large without optimisation, or under a sanitizer.
if(CMAKE_BUILD_TYPE MATCHES "^Rel" AND NOT CMAKE_CXX_FLAGS MATCHES "sanitize")
  add_test(NAME unit.plan_scenarios COMMAND plan_scale 128 1)
  add_test(NAME unit.plan_16384_nodes COMMAND plan_scale 16384 1 switches)
  add_test(NAME unit.judge_rates COMMAND judge_rates 300 3 8 64)
  add_test(NAME unit.plan_rates COMMAND plan_test "[rates]")
  add_test(NAME unit.scenarios COMMAND scenarios simulate 1 200)
  # Dead paths beside lossy ones, queues beside late NICs, dips beside a slow NIC, dead NICs among cut-off ones, and
  # bad cables on every path, under most leaves, beside worse ones, beside congestion or on a busy host.
  add_test(NAME unit.hard_scenarios COMMAND scenarios hard 11000013 11007030 11008528 11009607 11001035 11001210
           11002036 11007849 11008273 11004155 11008077 12009961 12006205 12004497 12005233 12006625 12007002 10001582
           13007313 14000361 14001275 14001924 17006515 18000007 19002245 19005816 19006766
           21006820 23006427 27008214 29005914 31003023 31009509)
  set_tests_properties(unit.plan_scenarios unit.plan_16384_nodes unit.judge_rates unit.plan_rates unit.scenarios
                       unit.hard_scenarios PROPERTIES LABELS unit TIMEOUT 600)
endif()
