add_unit_test(tcpx SOURCES layout_test.cpp tcpx_test.cpp USES tcpx)
