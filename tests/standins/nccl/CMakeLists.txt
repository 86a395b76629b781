# add_nccl_standin(TARGET FILE SOVERSION FOLDER VERSION DRIVER)
function(add_nccl_standin name file soversion folder version driver)
  add_library(${name} SHARED api.cpp $<TARGET_OBJECTS:nccl_standin_common>)
  target_compile_definitions(${name} PRIVATE STANDIN_VERSION=${version})
  target_link_libraries(${name} PRIVATE ${driver} Threads::Threads)
  set_target_properties(${name} PROPERTIES OUTPUT_NAME ${file} SOVERSION ${soversion} SKIP_BUILD_RPATH ON
                                           LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/standins/${folder}")
endfunction()

add_library(nccl_standin_common OBJECT communicator.cpp node.cpp)
add_nccl_standin(nccl_standin nccl 2 nccl 22809 cuda_standin)
add_nccl_standin(old_nccl_standin nccl 2 old 22105 cuda_standin)
add_nccl_standin(rccl_standin rccl 1 nccl 22203 hip_standin)

add_executable(bootstrap_choice bootstrap_choice.cpp)
target_link_libraries(bootstrap_choice PRIVATE collective ${CMAKE_DL_LIBS})
set_target_properties(bootstrap_choice PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/standins")
