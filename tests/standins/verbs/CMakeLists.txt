add_library(verbs_standin MODULE clock.cpp dcb.cpp device.cpp fabric.cpp host.cpp queue_pairs.cpp traffic.cpp)
set_target_properties(verbs_standin PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/standins")
target_include_directories(verbs_standin PRIVATE ${verbs_INCLUDE_DIRS} ${hwloc_INCLUDE_DIRS})
target_compile_options(verbs_standin PRIVATE -O1 -U_FORTIFY_SOURCE)
# Under this name it also answers when a program loads EFA's provider.
target_link_options(verbs_standin PRIVATE LINKER:-soname,libefa.so.1)
target_link_libraries(verbs_standin PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

add_library(mlx5_standin MODULE mlx5.cpp)
set_target_properties(mlx5_standin PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/standins")
target_include_directories(mlx5_standin PRIVATE ${verbs_INCLUDE_DIRS})
target_link_options(mlx5_standin PRIVATE LINKER:-soname,libmlx5.so.1)
