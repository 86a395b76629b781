# It loads into every srun and slurmstepd, where each shared library costs time. So it has its own copy of the few files
# of other parts that it needs, with fmt and toml++ as headers. Slurm's functions resolve from the host process.
set(base_sources config_file.cpp descriptor.cpp error.cpp files.cpp process.cpp socket.cpp text.cpp units.cpp)
list(TRANSFORM base_sources PREPEND "${PROJECT_SOURCE_DIR}/lib/base/")
add_library(spank_rdma_probe MODULE
  agent_process.cpp batch_job.cpp check_process.cpp coordinator_process.cpp dispatch.cpp earlier_output.cpp
  first_step.cpp held_task.cpp job_environment.cpp link_news.cpp missing_tcpx.cpp other_plugins.cpp own_step.cpp
  program_path.cpp sbatch_side.cpp shell_gate.cpp srun_arguments.cpp srun_side.cpp task_facts.cpp task_gate.cpp
  verdict_call.cpp
  ${base_sources} "${PROJECT_SOURCE_DIR}/lib/hooks/job/trust.cpp" "${PROJECT_SOURCE_DIR}/lib/run/options/spelling.cpp"
  "${PROJECT_SOURCE_DIR}/lib/run/protocol/frame.cpp")
foreach(part base job options protocol rank)
  target_include_directories(spank_rdma_probe PRIVATE $<TARGET_PROPERTY:${part},PART_VIEW>)
endforeach()
target_include_directories(spank_rdma_probe SYSTEM PRIVATE "${SLURM_INCLUDE_DIR}" ${toml_INCLUDE_DIRS})
target_compile_definitions(spank_rdma_probe PRIVATE INSTALLED_BINDIR="${CMAKE_INSTALL_FULL_BINDIR}"
                                                    RDMA_PROBE_VERSION="${PROJECT_VERSION}")
target_link_libraries(spank_rdma_probe PRIVATE fmt::fmt-header-only ${CMAKE_DL_LIBS})
include(CheckLinkerFlag)
check_linker_flag(CXX "-static-libstdc++;-static-libgcc" has_static_runtime)
if(has_static_runtime)
  target_link_options(spank_rdma_probe PRIVATE -static-libstdc++ -static-libgcc)
endif()
# nodelete: our exit handler runs after srun has unloaded its plugins.
target_link_options(spank_rdma_probe PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map"
                    LINKER:-z,nodelete)
set_target_properties(spank_rdma_probe PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib/slurm"
                                                  LINK_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
install(TARGETS spank_rdma_probe DESTINATION "${CMAKE_INSTALL_LIBDIR}/slurm" COMPONENT plugin)
