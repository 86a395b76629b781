add_part(plan SOURCES matching.cpp USES model)
