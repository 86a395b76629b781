// The SPANK entry points. Every one returns success: for a `required` plugin an error can drain the node.

#include <cerrno>
#include <exception>

#include "plugin.hpp"

// Not SPANK_PLUGIN(), whose constants would have internal linkage in C++.
extern "C" {
extern const char plugin_name[] = "rdma_probe";
extern const char plugin_type[] = "spank";
extern const unsigned int plugin_version = SLURM_VERSION_NUMBER;
extern const unsigned int spank_plugin_version = 1;
}

namespace {

template <class Work>
int in_context(spank_context_t context, Work work) noexcept {
  try {
    if (spank_context() == context) work();
  } catch (const std::exception& error) {
    slurm_error("rdma-probe: %s", error.what());
  }
  return ESPANK_SUCCESS;
}

}  // namespace

using namespace rdma_probe;
using namespace rdma_probe::plugin;

// salloc gets no options: it would hand them to every step of the job.
int slurm_spank_init(spank_t spank, int /*argc*/, char** /*argv*/) {
  in_context(S_CTX_REMOTE, [&] { register_options(spank); });
  in_context(S_CTX_ALLOCATOR, [&] {
    if (std::string_view(program_invocation_short_name) != "salloc") register_options(spank);
  });
  return in_context(S_CTX_LOCAL, [&] {
    register_options(spank);
    notice_probe_arguments();
  });
}

int slurm_spank_init_post_opt(spank_t spank, int /*argc*/, char** /*argv*/) {
  in_context(S_CTX_ALLOCATOR, [&] { pass_on_sbatch_options(spank); });
  return in_context(S_CTX_LOCAL, start_coordinator);
}

int slurm_spank_local_user_init(spank_t spank, int argc, char** argv) {
  in_context(S_CTX_LOCAL, [&] { check_before_first_step(spank, std::span(argv, argc)); });
  return in_context(S_CTX_LOCAL, [&] { announce_step(spank); });
}

int slurm_spank_user_init(spank_t spank, int /*argc*/, char** /*argv*/) {
  in_context(S_CTX_REMOTE, [&] { prepare_gate(spank); });
  return in_context(S_CTX_REMOTE, [&] { apply_job_environment(spank); });
}

int slurm_spank_task_init(spank_t spank, int argc, char** argv) {
  in_context(S_CTX_REMOTE, [&] { remove_shell_gate(spank); });
  in_context(S_CTX_REMOTE, [&] { restore_earlier_output(spank); });
  in_context(S_CTX_REMOTE, [&] { notice_skipped_check(spank); });
  in_context(S_CTX_REMOTE, [&] { check_batch_job(spank, std::span(argv, argc)); });
  in_context(S_CTX_REMOTE, [&] { pass_gate(spank); });
  return in_context(S_CTX_REMOTE, [&] { refuse_step_without_tcpx(spank); });
}

int slurm_spank_task_exit(spank_t spank, int /*argc*/, char** /*argv*/) {
  return in_context(S_CTX_REMOTE, [&] { tell_link_news(spank); });
}
