add_part(model SOURCES conclusion.cpp run_record.cpp USES base)
