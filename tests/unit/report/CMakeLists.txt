add_unit_test(report SOURCES report_test.cpp USES coordinator)
