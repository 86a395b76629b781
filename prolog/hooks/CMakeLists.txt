add_part(hooks SOURCES hook.cpp USES command_line job tcpx)
add_program(rdma-probe-prolog sbin SOURCES prolog.cpp USES hooks)
add_program(rdma-probe-epilog sbin SOURCES epilog.cpp USES hooks)

install_with_paths("${PROJECT_SOURCE_DIR}/etc/slurm/10-rdma-probe.conf.in" 10-rdma-probe.conf plugin)
install_with_paths("${PROJECT_SOURCE_DIR}/etc/slurm/slurm.conf.in" slurm.conf tools)
install(FILES "${PROJECT_SOURCE_DIR}/etc/slurm/rdma-probe.toml" DESTINATION "${CMAKE_INSTALL_DATADIR}/rdma-probe"
        COMPONENT tools)
