add_part(options SOURCES options.cpp perftest.cpp policy.cpp settings.cpp spelling.cpp USES command_line model node protocol)
