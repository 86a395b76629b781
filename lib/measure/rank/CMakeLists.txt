add_part(rank)

# It runs in the job's container, which may have a C library as old as glibc 2.17 and no C++ library.
add_program(rdma-probe-rank bin SOURCES gpu.cpp library_search.cpp main.cpp rank.cpp starter.cpp USES rank)
target_compile_options(rdma-probe-rank PRIVATE -fno-exceptions -fno-rtti -fno-threadsafe-statics -fno-lto
                                               -fno-sanitize=all -U_GLIBCXX_ASSERTIONS)
target_compile_definitions(rdma-probe-rank PRIVATE RDMA_PROBE_VERSION="${PROJECT_VERSION}")
target_link_options(rdma-probe-rank PRIVATE -fno-sanitize=all LINKER:--wrap=__libc_start_main)
# Old loaders mishandle the copy relocations that code for an executable alone would have.
set_target_properties(rdma-probe-rank PROPERTIES POSITION_INDEPENDENT_CODE OFF COMPILE_FLAGS -fPIC)
# Before glibc 2.34 these two hold functions that the linker now finds in libc itself.
target_link_libraries(rdma-probe-rank PRIVATE
  -Wl,--push-state,--no-as-needed -l:libdl.so.2 -l:libpthread.so.0 -Wl,--pop-state)
