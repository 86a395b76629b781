add_program(slurm-nodeconf bin SOURCES identity.cpp main.cpp options.cpp topology.cpp USES cabling command_line nodeconf gpu_nic)
