add_unit_test(released SOURCES released_test.cpp USES patrol report tcpx)
