add_unit_test(run SOURCES fleet_test.cpp round_runner_test.cpp schedule_test.cpp settings_test.cpp USES run)
