# The plugin is a module that needs Slurm's symbols, so the test compiles the one file that it checks.
add_unit_test(plugin SOURCES srun_arguments_test.cpp "${PROJECT_SOURCE_DIR}/spank/srun_arguments.cpp"
              USES options)
target_include_directories(plugin_test PRIVATE "${PROJECT_SOURCE_DIR}/spank")
