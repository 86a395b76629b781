add_part(cli SOURCES command_line.cpp program.cpp USES base LINKS CLI11::CLI11)
