# It loads into every srun and slurmstepd, so it links nothing but `base`. Slurm's functions resolve from the host
# process. Of lib/run it uses only headers of constants.
add_library(spank_rdma_probe MODULE dispatch.cpp job_environment.cpp program_path.cpp srun_arguments.cpp srun_side.cpp
                                    task_gate.cpp)
target_include_directories(spank_rdma_probe PRIVATE "${PROJECT_BINARY_DIR}/lib/run/include")
target_include_directories(spank_rdma_probe SYSTEM PRIVATE "${SLURM_INCLUDE_DIR}")
target_compile_definitions(spank_rdma_probe PRIVATE INSTALLED_BINDIR="${CMAKE_INSTALL_FULL_BINDIR}")
target_link_libraries(spank_rdma_probe PRIVATE base ${CMAKE_DL_LIBS})
# nodelete: our exit handler runs after srun has unloaded its plugins.
target_link_options(spank_rdma_probe PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map"
                    LINKER:-z,nodelete)
set_target_properties(spank_rdma_probe PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib/slurm"
                                                  LINK_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
install(TARGETS spank_rdma_probe DESTINATION "${CMAKE_INSTALL_LIBDIR}/slurm" COMPONENT plugin)
