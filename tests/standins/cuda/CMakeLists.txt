add_library(cuda_standin_common OBJECT driver.cpp registration.cpp streams.cpp)
target_include_directories(cuda_standin_common PUBLIC ${verbs_INCLUDE_DIRS})
target_compile_options(cuda_standin_common PUBLIC -O0)
target_link_libraries(cuda_standin_common PUBLIC ${CMAKE_DL_LIBS})

add_library(cuda_standin SHARED dmabuf.cpp)
# A driver from before CUDA 11.7, which cannot export a dmabuf.
add_library(old_cuda_standin SHARED $<TARGET_OBJECTS:cuda_standin_common>)
target_link_libraries(cuda_standin PRIVATE cuda_standin_common)
target_link_libraries(old_cuda_standin PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(cuda_standin old_cuda_standin PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
set_target_properties(cuda_standin PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/standins")
set_target_properties(old_cuda_standin PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/standins/old")

add_library(hip_standin SHARED hip.cpp)
target_link_libraries(hip_standin PRIVATE cuda_standin_common)
set_target_properties(hip_standin PROPERTIES OUTPUT_NAME amdhip64 SOVERSION 6
                                             LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/standins")

add_library(nvml_standin SHARED nvml.cpp)
set_target_properties(nvml_standin PROPERTIES OUTPUT_NAME nvidia-ml SOVERSION 1
                                              LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/standins")
