add_unit_test(plan SOURCES matching_test.cpp mooncake_sample.cpp USES plan)
