add_unit_test(options SOURCES settings_test.cpp USES options)
