# `cpack` makes two .deb packages. Neither has maintainer scripts or files under /etc, so installing activates nothing
# and an upgrade cannot touch the configuration.

set(RDMA_PROBE_SLURM_PACKAGES "slurm-wlm-basic-plugins;slurm-smd" CACHE STRING
    "The .deb packages of which one holds the cluster's Slurm; empty if Slurm is not installed from a package")
set(CPACK_PACKAGE_CONTACT "The slurm-rdma-probe project" CACHE STRING "The maintainer named in the packages")

find_file(SLURM_VERSION_HEADER slurm_version.h PATHS "${SLURM_INCLUDE_DIR}/slurm" NO_DEFAULT_PATH NO_CACHE)
if(NOT SLURM_VERSION_HEADER)
  set(SLURM_VERSION_HEADER "${SLURM_INCLUDE_DIR}/slurm/slurm.h")
endif()
file(STRINGS "${SLURM_VERSION_HEADER}" number REGEX "^#define SLURM_VERSION_NUMBER")
string(REGEX MATCH "0x[0-9a-fA-F]+" number "${number}")
math(EXPR year "${number} >> 16")
math(EXPR month "(${number} >> 8) & 255")
math(EXPR next_month "${month} + 1")
string(REGEX REPLACE "[.](.)$" ".0\\1" release "${year}.${month}")
string(REGEX REPLACE "[.](.)$" ".0\\1" after_release "${year}.${next_month}")
message(STATUS "The plugin is for Slurm ${release}")

set(CPACK_GENERATOR DEB)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_STRIP_FILES ON)
set(CPACK_COMPONENTS_ALL tools plugin)
set(CPACK_PRE_BUILD_SCRIPTS "${CMAKE_CURRENT_SOURCE_DIR}/man/compress.cmake")
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)

set(CPACK_DEBIAN_TOOLS_PACKAGE_NAME ${PROJECT_NAME})
set(CPACK_DEBIAN_TOOLS_DESCRIPTION "The rdma-probe and slurm-nodeconf commands, and a prolog and epilog for Slurm.")
# The programs load these at run time, which dpkg-shlibdeps cannot see.
set(CPACK_DEBIAN_TOOLS_PACKAGE_DEPENDS "ibverbs-providers, libcurl4 | libcurl4t64")

set(CPACK_DEBIAN_PLUGIN_PACKAGE_NAME ${PROJECT_NAME}-plugin-${release})
set(CPACK_DEBIAN_PLUGIN_DESCRIPTION "The SPANK plugin that adds --rdma-probe to srun of Slurm ${release}.")
foreach(relation PROVIDES CONFLICTS REPLACES)
  set(CPACK_DEBIAN_PLUGIN_PACKAGE_${relation} ${PROJECT_NAME}-plugin)
endforeach()
set(CPACK_DEBIAN_PLUGIN_PACKAGE_DEPENDS "${PROJECT_NAME} (= ${PROJECT_VERSION})")
if(RDMA_PROBE_SLURM_PACKAGES)
  foreach(bound ">= ${release}" "<< ${after_release}")
    list(JOIN RDMA_PROBE_SLURM_PACKAGES " (${bound}) | " choices)
    string(APPEND CPACK_DEBIAN_PLUGIN_PACKAGE_DEPENDS ", ${choices} (${bound})")
  endforeach()
endif()

include(CPack)
