# Build on a node that has the cluster's Slurm, from `git archive`:
#   rpmbuild -tb slurm-rdma-probe-1.2.0.tar.gz
# For a Slurm outside /usr, add --without slurm_rpm --define 'slurm_include_dir /opt/slurm/include'.
# Where fmt, RapidJSON, CLI11 or toml++ has no package that is new enough, add --with fetch to download them, or
# --define 'header_dir DIR' for a folder that holds the headers of all four.
# RHEL 8 and its rebuilds use gcc-toolset-13. --define 'gcc_toolset 14' chooses another, on any release.

%bcond_without slurm_rpm
%bcond_with fetch
%if 0%{?rhel} == 8
%{!?gcc_toolset: %global gcc_toolset 13}
%endif
%{!?slurm_include_dir: %global slurm_include_dir %{_includedir}}

%global slurm_number %(cat %{slurm_include_dir}/slurm/slurm*.h | sed -n 's/^#define SLURM_VERSION_NUMBER //p' | grep . || echo 0)
%global slurm_release %(printf %%d.%%02d $((%{slurm_number} >> 16)) $((%{slurm_number} >> 8 & 255)))

Name:           slurm-rdma-probe
Version:        1.2.0
Release:        1.slurm%{slurm_release}%{?dist}
Summary:        RDMA fabric checks for Slurm clusters
License:        NOASSERTION
Source0:        %{name}-%{version}.tar.gz

BuildRequires:  cmake >= 3.21, make, pkgconfig, gawk
%if 0%{?gcc_toolset}
# The distribution's build flags load the annobin plugin, which must be the toolset's own.
BuildRequires:  gcc-toolset-%{gcc_toolset}-gcc-c++, gcc-toolset-%{gcc_toolset}-annobin-plugin-gcc
%else
BuildRequires:  gcc-c++ >= 11.2
%endif
BuildRequires:  pkgconfig(libibverbs) >= 1.8.28, pkgconfig(librdmacm) >= 1.2.28, pkgconfig(hwloc) >= 2.1
BuildRequires:  pkgconfig(numa), pkgconfig(libnl-3.0), pkgconfig(libcurl) >= 7.61
%if %{with fetch}
BuildRequires:  git-core
%endif
%if %{without fetch} && %{undefined header_dir}
BuildRequires:  pkgconfig(fmt) >= 8.1, pkgconfig(tomlplusplus) >= 3.3, rapidjson-devel >= 1.1, cli11-devel >= 2.1
%endif
%if %{with slurm_rpm}
BuildRequires:  slurm-devel
%endif
# Loaded at run time.
Requires:       libcurl.so.4()(64bit)

%description
The rdma-probe and slurm-nodeconf commands, and a prolog and epilog for Slurm.

%package plugin
Summary:        SPANK plugin that adds --rdma-probe to srun
Requires:       %{name}%{?_isa} = %{version}-%{release}
%if %{with slurm_rpm}
Requires:       (slurm >= %{slurm_release} with slurm < %{slurm_release}.999)
%endif

%description plugin
The SPANK plugin that adds --rdma-probe to srun of Slurm %{slurm_release}.
Installing it does not activate it.

%prep
%autosetup

%build
%{?gcc_toolset:. /opt/rh/gcc-toolset-%{gcc_toolset}/enable}
%{?set_build_flags}
%if %{defined header_dir}
for library in FMT RAPIDJSON CLI11 TOML; do headers="$headers -D${library}_INCLUDE_DIR=%{header_dir}"; done
%endif
cmake -S . -B build -DBUILD_TESTING=OFF -DCMAKE_INSTALL_PREFIX=%{_prefix} -DCMAKE_INSTALL_LIBDIR=%{_lib} \
      -DCMAKE_INSTALL_SBINDIR=%{_sbindir} -DSLURM_INCLUDE_DIR=%{slurm_include_dir} \
      %{?with_fetch:-DRDMA_PROBE_FETCH=ON} $headers %{?cmake_options}
cmake --build build %{?_smp_mflags}

%install
DESTDIR=%{buildroot} cmake --install build

%files
%{_bindir}/rdma-probe
%{_bindir}/rdma-probe-rank
%{_bindir}/slurm-nodeconf
%{_sbindir}/rdma-probe-prolog
%{_sbindir}/rdma-probe-epilog
%{_datadir}/rdma-probe
%exclude %{_datadir}/rdma-probe/10-rdma-probe.conf
%{_datadir}/bash-completion/completions/*
%doc %{_datadir}/doc/%{name}
%{_mandir}/man?/rdma-probe*
%{_mandir}/man1/slurm-nodeconf.1*

%files plugin
%{_libdir}/slurm/spank_rdma_probe.so
%{_datadir}/rdma-probe/10-rdma-probe.conf
%{_mandir}/man8/spank_rdma_probe.8*
