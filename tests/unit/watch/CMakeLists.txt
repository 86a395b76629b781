add_unit_test(watch SOURCES movement_test.cpp node_lines_test.cpp ranking_test.cpp USES watch)
