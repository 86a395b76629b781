add_unit_test(bench SOURCES statistics_test.cpp tcp_test.cpp USES bench)
