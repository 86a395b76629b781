add_part(protocol SOURCES frame.cpp USES bench model)
