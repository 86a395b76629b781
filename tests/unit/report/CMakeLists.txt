add_unit_test(report SOURCES report_test.cpp wording_test.cpp USES coordinator simulated_fabric)
