# rdma-probe with ThreadSanitizer in the parts that share data between threads. The other parts are linked as they were
# built, which saves most of the compiling. Only `tests/sanitize threads` asks for it.
set(CMAKE_EXPORT_COMPILE_COMMANDS OFF)  # clang-tidy has these sources already
set(sanitizer_options -O0 -g1 -fsanitize=thread)
add_executable(threads_test EXCLUDE_FROM_ALL "${PROJECT_SOURCE_DIR}/cli/main.cpp")
foreach(part agent bench coordinator transport)
  get_target_property(folder ${part} SOURCE_DIR)
  get_target_property(sources ${part} SOURCES)
  list(TRANSFORM sources PREPEND "${folder}/")
  add_library(${part}_threads OBJECT EXCLUDE_FROM_ALL ${sources})
  target_link_libraries(${part}_threads PRIVATE ${part} $<TARGET_PROPERTY:${part},LINK_LIBRARIES>)
  target_compile_options(${part}_threads PRIVATE ${sanitizer_options})
  target_link_libraries(threads_test PRIVATE ${part}_threads)
endforeach()
target_link_libraries(threads_test PRIVATE $<TARGET_PROPERTY:rdma-probe,LINK_LIBRARIES>)
target_link_options(threads_test PRIVATE -fsanitize=thread)
set_target_properties(threads_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/threads")
