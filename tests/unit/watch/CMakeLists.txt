add_unit_test(watch SOURCES hang_test.cpp headroom_test.cpp movement_test.cpp ranking_test.cpp running_job_test.cpp
              USES watch)
