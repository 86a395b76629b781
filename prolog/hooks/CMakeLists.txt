add_part(hooks SOURCES hook.cpp USES cli job tcpx)
add_program(rdma-probe-prolog sbin SOURCES prolog.cpp USES hooks)
add_program(rdma-probe-epilog sbin SOURCES epilog.cpp USES hooks)

# Slurm needs absolute paths, and `cmake --install --prefix` gives the prefix only at install time.
function(install_slurm_example name component)
  set(made "${CMAKE_CURRENT_BINARY_DIR}/${name}")
  install(CODE "
    get_filename_component(prefix \"\${CMAKE_INSTALL_PREFIX}/\" ABSOLUTE)
    get_filename_component(libdir \"${CMAKE_INSTALL_LIBDIR}\" ABSOLUTE BASE_DIR \"\${prefix}\")
    get_filename_component(sbindir \"${CMAKE_INSTALL_SBINDIR}\" ABSOLUTE BASE_DIR \"\${prefix}\")
    configure_file(\"${PROJECT_SOURCE_DIR}/etc/slurm/${name}.in\" \"${made}\" @ONLY)" COMPONENT ${component})
  install(FILES "${made}" DESTINATION "${CMAKE_INSTALL_DATADIR}/rdma-probe" COMPONENT ${component})
endfunction()

install_slurm_example(10-rdma-probe.conf plugin)
install_slurm_example(slurm.conf tools)
install(FILES "${PROJECT_SOURCE_DIR}/etc/slurm/rdma-probe.toml" DESTINATION "${CMAKE_INSTALL_DATADIR}/rdma-probe"
        COMPONENT tools)
