add_part(options SOURCES options.cpp perftest.cpp settings.cpp spelling.cpp USES cli plan protocol)
