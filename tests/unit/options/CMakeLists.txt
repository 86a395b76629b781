add_unit_test(options SOURCES perftest_test.cpp settings_test.cpp USES options)
