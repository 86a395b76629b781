add_unit_test(nccl SOURCES log_test.cpp rounds_test.cpp USES collective coordinator)
