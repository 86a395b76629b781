add_program(slurm-nodeconf bin SOURCES identity.cpp main.cpp options.cpp USES cli nodeconf gpu_nic)
