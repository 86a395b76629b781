add_part(model SOURCES measurement.cpp USES base)
