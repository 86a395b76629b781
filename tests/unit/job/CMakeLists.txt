add_unit_test(job SOURCES job_test.cpp USES job)
