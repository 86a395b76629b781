add_part(protocol SOURCES wire.cpp USES bench model)
