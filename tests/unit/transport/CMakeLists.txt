add_unit_test(transport SOURCES connection_test.cpp job_path_test.cpp USES transport)
