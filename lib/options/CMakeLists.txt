add_part(options SOURCES options.cpp perftest.cpp settings.cpp USES cli plan protocol)
