add_unit_test(base SOURCES config_file_test.cpp files_test.cpp text_test.cpp USES base)
