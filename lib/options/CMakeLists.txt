add_part(options SOURCES options.cpp settings.cpp USES cli plan protocol)
