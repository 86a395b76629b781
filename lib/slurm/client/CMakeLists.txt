add_part(client SOURCES commands.cpp USES base)
