add_unit_test(coordinator SOURCES fleet_test.cpp round_runner_test.cpp schedule_test.cpp USES coordinator)
