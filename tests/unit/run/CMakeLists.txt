add_unit_test(run SOURCES fleet_test.cpp schedule_test.cpp settings_test.cpp USES run)
