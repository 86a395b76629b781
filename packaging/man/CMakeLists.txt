# Option lists come from the programs' own --help, so that the pages cannot fall behind.
function(add_man_page page component)
  string(REGEX MATCH "[0-9]$" section ${page})
  set(made "${PROJECT_BINARY_DIR}/man/${page}")
  list(JOIN CMAKE_CROSSCOMPILING_EMULATOR " " emulator)
  add_custom_command(
    OUTPUT "${made}"
    COMMAND "${CMAKE_COMMAND}" -E make_directory "${PROJECT_BINARY_DIR}/man"
    COMMAND awk -v "version=${PROJECT_VERSION}" -v "build=${PROJECT_BINARY_DIR}" -v "source=${PROJECT_SOURCE_DIR}"
            -v "emulator=${emulator}" -v "output=${made}" -f expand.awk ${page}.in
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    DEPENDS ${page}.in expand.awk ${ARGN}
    VERBATIM)
  add_custom_target(man-${page} ALL DEPENDS "${made}")
  install(FILES "${made}" DESTINATION "${CMAKE_INSTALL_MANDIR}/man${section}" COMPONENT ${component})
endfunction()

add_man_page(rdma-probe.1 tools rdma-probe)
add_man_page(slurm-nodeconf.1 tools slurm-nodeconf)
add_man_page(rdma-probe.toml.5 tools "${PROJECT_SOURCE_DIR}/etc/slurm/rdma-probe.toml")
add_man_page(rdma-probe-findings.7 tools "${PROJECT_SOURCE_DIR}/docs/findings.md")
add_man_page(rdma-probe-prolog.8 tools rdma-probe-prolog)
add_man_page(rdma-probe-epilog.8 tools)
add_man_page(spank_rdma_probe.8 plugin)
