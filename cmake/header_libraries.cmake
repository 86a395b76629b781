# Finds the libraries whose headers are enough to build with.

# Sets `result` to the version that the macros matching `macros` give, or to nothing.
function(read_header_version result folder macros files)
  set(numbers "")
  foreach(file ${files})
    if(NOT numbers AND EXISTS "${folder}/${file}")
      file(STRINGS "${folder}/${file}" numbers REGEX "^#define (${macros}) +[0-9]")
    endif()
  endforeach()
  list(TRANSFORM numbers REPLACE "^#define [^ ]+ +([0-9]+).*" "\\1")
  # fmt writes 8.1.1 as 80101.
  if(numbers MATCHES "^([0-9]+)([0-9][0-9])([0-9][0-9])$")
    math(EXPR minor "${CMAKE_MATCH_2}")
    math(EXPR patch "${CMAKE_MATCH_3}")
    set(numbers ${CMAKE_MATCH_1} ${minor} ${patch})
  endif()
  list(JOIN numbers . version)
  set(${result} "${version}" PARENT_SCOPE)
endfunction()

# Sets `result` to the include folder of a clone at `commit`.
function(fetch_headers result name repository commit)
  include(FetchContent)
  string(TOLOWER ${name} name)
  message(STATUS "Fetching ${repository} at ${commit}")
  # No CMakeLists.txt is in "include", so the library's own build is not run. A stalled transfer ends after a minute.
  FetchContent_Declare(${name} GIT_REPOSITORY ${repository} GIT_TAG ${commit} GIT_SUBMODULES "" SOURCE_SUBDIR include
                       GIT_CONFIG http.lowSpeedLimit=1 http.lowSpeedTime=60 advice.detachedHead=false)
  FetchContent_MakeAvailable(${name})
  set(${result} "${${name}_SOURCE_DIR}/include" PARENT_SCOPE)
endfunction()

# Defines `target` as the headers in the folder that `variable` names, else on the search path, else fetched.
function(use_headers target variable)
  cmake_parse_arguments(library "" "NAME;MINIMUM;HEADER;VERSION_MACROS;REPOSITORY;COMMIT" "VERSION_FILES" ${ARGN})
  if(${variable})
    set(folder "${${variable}}")
  else()
    find_path(folder ${library_HEADER} NO_CACHE)
  endif()
  if(NOT EXISTS "${folder}/${library_HEADER}")
    set(problem "${library_HEADER} was not found")
  else()
    read_header_version(version "${folder}" "${library_VERSION_MACROS}" "${library_VERSION_FILES}")
    if(NOT version)
      set(problem "the headers in ${folder} state no version")
    elseif(version VERSION_LESS library_MINIMUM)
      set(problem "${folder} has ${version}")
    endif()
  endif()

  set(needed "${library_NAME} ${library_MINIMUM} or later is needed")
  if(problem AND ${variable})
    message(FATAL_ERROR "${needed}, but ${problem}. ${variable} is ${folder}; set it to the folder that holds "
                        "${library_HEADER} of such a release.")
  elseif(problem AND NOT RDMA_PROBE_FETCH)
    message(FATAL_ERROR "${needed}, but ${problem}. Install it, or set ${variable} to the folder that holds "
                        "${library_HEADER}, or let CMake download it with -DRDMA_PROBE_FETCH=ON.")
  elseif(problem)
    fetch_headers(folder ${library_NAME} ${library_REPOSITORY} ${library_COMMIT})
  endif()
  message(STATUS "Using the headers of ${library_NAME} in ${folder}")
  add_library(${target} INTERFACE IMPORTED)
  target_include_directories(${target} INTERFACE "${folder}")
endfunction()
