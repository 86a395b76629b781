add_part(command_line SOURCES command_line.cpp out_of_memory.cpp program.cpp USES base LINKS CLI11::CLI11)
