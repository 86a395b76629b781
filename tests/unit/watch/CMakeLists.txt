add_unit_test(watch SOURCES movement_test.cpp ranking_test.cpp running_job_test.cpp USES watch)
