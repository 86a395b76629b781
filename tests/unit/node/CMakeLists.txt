add_unit_test(node SOURCES node_test.cpp nodeconf_test.cpp USES nodeconf)
