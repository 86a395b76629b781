add_unit_test(transport SOURCES connection_test.cpp USES transport)
