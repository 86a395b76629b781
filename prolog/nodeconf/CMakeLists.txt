add_program(slurm-nodeconf bin SOURCES identity.cpp main.cpp options.cpp topology.cpp USES cabling cli nodeconf gpu_nic)
