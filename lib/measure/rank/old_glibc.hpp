#pragma once

// glibc 2.34 gave these functions new versions, which a program would need by default. Every file of the rank program
// includes this, and so asks for the first ones.

#if defined(__x86_64__)
#define RDMA_PROBE_FIRST_GLIBC "GLIBC_2.2.5"
#else
#define RDMA_PROBE_FIRST_GLIBC "GLIBC_2.17"
#endif

#define RDMA_PROBE_FIRST_VERSION_OF(name) __asm__(".symver " #name "," #name "@" RDMA_PROBE_FIRST_GLIBC)

RDMA_PROBE_FIRST_VERSION_OF(dladdr);
RDMA_PROBE_FIRST_VERSION_OF(dlerror);
RDMA_PROBE_FIRST_VERSION_OF(dlopen);
RDMA_PROBE_FIRST_VERSION_OF(dlsym);
RDMA_PROBE_FIRST_VERSION_OF(pthread_create);
