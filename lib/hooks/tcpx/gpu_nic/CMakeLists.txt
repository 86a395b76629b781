add_part(gpu_nic SOURCES layout.cpp layout_text.cpp USES base node)
